"""The picture of the month: what the client holds, and what the model is sent."""

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter

HISTORY, CONTEXT, QUIET = "#b3541e", "#1f6fb2", "#666666"
CLOSE_UP = 150


def draw(path, raw, contexts, window):
    figure = Figure(figsize=(10, 4.2), dpi=130, layout="constrained")
    whole, end = figure.subplots(1, 2, width_ratios=(2.2, 1))
    calls = range(1, len(raw) + 1)

    whole.plot(calls, raw, color=HISTORY, linewidth=2)
    whole.plot(calls, contexts, color=CONTEXT, linewidth=0.4)
    whole.set(yscale="log", xlim=(0, len(raw)), ylim=(8000, raw[-1] * 2.5), ylabel="Tokens (log scale)")
    whole.set_title(f"One conversation of {len(raw):,} calls", loc="left")
    _label(whole, f"Raw history: {raw[-1] / 1e6:.1f}M", raw[-1] * 1.1, HISTORY)
    _label(whole, f"Sent to the model: {sum(contexts) / len(contexts) / 1000:.0f}K on average", 10_000, CONTEXT)

    end.plot(calls[-CLOSE_UP:], contexts[-CLOSE_UP:], color=CONTEXT, linewidth=1.2)
    end.set_ylim(0, window * 1.12)
    end.set_title(f"Its last {len(calls[-CLOSE_UP:])} calls", loc="left")
    end.locator_params("x", nbins=3)

    for axes in (whole, end):
        axes.axhline(window, color=QUIET, linestyle="--", linewidth=1)
        _label(axes, "Window", window * 1.02, QUIET)
        axes.set_xlabel("Model call")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def _label(axes, text, height, colour):
    axes.text(0.99, height, text, color=colour, ha="right", va="bottom", transform=axes.get_yaxis_transform())
