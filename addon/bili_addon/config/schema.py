"""Every setting, with its default, meaning and variable. The reference in the docs is made from this."""

from typing import Any, Self

from pydantic import Field, model_validator
from pydantic.fields import FieldInfo

from bili_addon.config import values as kind
from bili_addon.config.document import Section


def setting(default: object, meaning: str, variable: str | None = None) -> Any:
    return Field(default, description=meaning, json_schema_extra={"variable": variable})


def variable_of(field: FieldInfo) -> str | None:
    extra = field.json_schema_extra
    return str(extra["variable"]) if isinstance(extra, dict) and extra["variable"] else None


class PriceProfile(Section):
    w: kind.Number = setting(1.0, "Price of a cache write over that of input")
    r: kind.Number = setting(0.1, "Price of a cache read over that of input")
    q: kind.Number = setting(4.0, "Price of output over that of input")


class Compress(Section):
    model_context_limit: kind.Size | None = setting(
        None, "The window, which is the base of every share. Unset: the model's own"
    )
    budget: kind.Size | None = setting(
        None, "A ceiling on the context. Unset: a target of 30% of the window, at most 100K", "BILI_BUDGET"
    )
    max_context_limit: kind.Threshold = setting(0.75, "Above this share of the window, fold whatever it costs")
    emergency_threshold_percent: kind.Threshold = setting(
        0.95, "Above this share, cut to restorable excerpts until the request fits. Not below `maxContextLimit`"
    )
    output_headroom_max_pct: kind.Share = setting(0.25, "The most of the window that is kept free for the reply")
    nudge_growth_tokens: kind.Window | None = setting(
        None, "Fold each time the context has grown by this much. Unset: fold when it pays"
    )
    preserve_recent_messages: kind.Count = setting(5, "The newest model turns, which are never folded")
    preserve_recent_tokens: kind.Tokens = setting(3500, "The newest tokens, which are never folded")
    protected_tools: kind.Names = setting((), "Tools whose calls and results are never folded")
    protected_latest_tools: kind.Names = setting((), "Tools whose newest call and result are never folded")
    tiers: kind.Switch = setting(True, "Let summaries be summarised")
    prompt_pack: kind.Text = setting("default", "The name of the prompt pack")
    checkpoint_every: kind.Count | None = setting(
        None, "Ask for a checkpoint after this many calls; 0 never asks. Unset: the pack decides"
    )
    auto_recall: kind.Switch = setting(True, "Attach folded lines about what a new user message names")
    loop_watch: kind.Switch = setting(True, "Tell the model when it is repeating itself")
    restate_every: kind.Positive = setting(12, "State pins and rules again after this many calls; 1 is every call")
    dormant_tools: kind.Switch = setting(
        True, "Declare large tools that have long been unused in short, until one is called", "BILI_DORMANT_TOOLS"
    )
    awake_tools: kind.Names = setting((), "Tools that are never dormant")
    price_profile: PriceProfile | None = None

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> Self:
        """A threshold left at its default gives way to the one that was chosen."""
        pair = {"max_context_limit", "emergency_threshold_percent"}
        if self.max_context_limit > self.emergency_threshold_percent:
            chosen, *others = pair & self.model_fields_set
            if others:
                raise ValueError("emergencyThresholdPercent must not be below maxContextLimit")
            self.__dict__.update(dict.fromkeys(pair, getattr(self, chosen)))
        return self

    def overlaid(self, deeper: "Compress") -> "Compress":
        """These settings under those that `deeper` sets."""
        chosen = {name: getattr(deeper, name) for name in deeper.model_fields_set}
        merged = self.model_copy(update=chosen)
        if merged.max_context_limit <= merged.emergency_threshold_percent:
            return merged
        limit = chosen.get("max_context_limit", merged.emergency_threshold_percent)
        return merged.model_copy(update={"max_context_limit": limit, "emergency_threshold_percent": limit})


class Model(Section):
    context: kind.Window | None = setting(None, "The model's window")
    compress: Compress = Field(default_factory=Compress)


class Provider(Section):
    proxy: kind.ProxyUrl | None = setting(None, "The upstream proxy for this provider")
    protocol: kind.Protocol | None = setting(None, "The protocol, where the path does not reveal it")
    passthrough: kind.Switch = setting(False, "Relay this provider's calls untouched")
    compress: Compress = Field(default_factory=Compress)
    models: dict[str, Model] = Field(default_factory=dict)


class Mitm(Section):
    enabled: kind.Switch = setting(True, "Decrypt traffic to model hosts", "BILI_MITM")
    domains: kind.Hosts = setting((), "More hosts to decrypt, with their subdomains", "BILI_MITM_DOMAINS")


class Network(Section):
    upstream_timeout_ms: kind.Positive = setting(
        720_000, "The longest silence allowed of a provider", "BILI_UPSTREAM_TIMEOUT_MS"
    )
    stream_keep_alive_ms: kind.Count = setting(
        15_000, "Send a keep-alive after this much silence in a stream; 0 sends none", "BILI_STREAM_KEEPALIVE_MS"
    )
    preflight_hold_ms: kind.Count = setting(
        30_000, "The longest that a call near the window waits for a summary", "BILI_PREFLIGHT_HOLD_MS"
    )


class Gc(Section):
    enabled: kind.Switch = setting(False, "Delete old conversations automatically", "BILI_SESSION_GC")
    max_age_days: kind.Number = setting(7, "Only those idle for longer than this", "BILI_SESSION_GC_MAX_AGE_DAYS")
    max_tokens: kind.Tokens = setting(1_000_000, "Only those no larger than this", "BILI_SESSION_GC_MAX_TOKENS")
    folded: kind.Switch = setting(False, "Delete folded conversations too, of any size", "BILI_SESSION_GC_FOLDED")
    interval_ms: kind.Positive = setting(3_600_000, "The time between clean-ups", "BILI_SESSION_GC_INTERVAL_MS")


class Sessions(Section):
    max: kind.Positive = setting(256, "Conversations held in memory; the rest stay on disk", "BILI_MAX_SESSIONS")
    gc: Gc = Field(default_factory=Gc)


class Memory(Section):
    scope: kind.MemoryScope = setting(
        "provider",
        "Which of the project's other conversations a model can search: `provider` for what was said with the same "
        "provider, `project` for all of them, `off` for none",
        "BILI_MEMORY_SCOPE",
    )


class Settings(Section):
    port: kind.Port = setting(8787, "The port of `bili start`. Lanes have their own", "ACP_PORT")
    host: kind.Text = setting("127.0.0.1", "The address that `bili start` listens on", "ACP_HOST")
    debug: kind.Switch = setting(False, "Log more", "ACP_DEBUG")
    passthrough: kind.Switch = setting(False, "Relay every call untouched", "ACP_PASSTHROUGH")
    log: kind.Switch = setting(True, "Keep a log", "ACP_LOG")
    log_file: kind.Text | None = setting(
        None, 'The path of the log, or "off". Unset: `bili.log` in the state folder', "ACP_LOG_FILE"
    )
    session_header: kind.Text = setting("x-acp-session", "A header that names a conversation", "ACP_SESSION_HEADER")
    model_context_limit: kind.Window | None = setting(
        None, "The window of every model that has no other setting for it", "ACP_MODEL_CONTEXT_LIMIT"
    )
    proxy: kind.ProxyUrl | None = setting(None, "The proxy through which providers are reached")
    upstream_proxy: kind.ProxyUrl | None = setting(None, "The same, and outranks `proxy`", "BILI_UPSTREAM_PROXY")
    upstream_proxy_mode: kind.ProxyMode = setting(
        "auto",
        "`auto` falls back on `HTTPS_PROXY` and the like, `manual` does not, `direct` also ignores the two keys above",
        "BILI_UPSTREAM_PROXY_MODE",
    )
    mitm: Mitm = Field(default_factory=Mitm)
    network: Network = Field(default_factory=Network)
    sessions: Sessions = Field(default_factory=Sessions)
    memory: Memory = Field(default_factory=Memory)
    compress: Compress = Field(default_factory=Compress)
    providers: dict[str, Provider] = Field(default_factory=dict)
