// The context's size at each call, with its folds, beside what the client would have sent alone.

import { el, svg, tokens, whole } from "./dom.js";

const HEIGHT = 264;
const MARGIN = { left: 44, right: 10, top: 12, bottom: 24 };
const PIXELS_PER_FOLD = 10; // closer than this, marks would hide the line

function ticks(low, high, count) {
  const rough = Math.max((high - low) / count, 1);
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= rough);
  const start = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - start + 1 }, (_, n) => (start + n) * step);
}

/** Calls that share a pixel are drawn as their least and greatest, so the cost does not grow with their number. */
function trace(values, first, x, y) {
  const columns = Map.groupBy(values.slice(first), (_, n) => Math.round(x(first + n)));
  const points = [...columns].flatMap(([at, group]) => [Math.min(...group), Math.max(...group)].map((v) => [at, y(v)]));
  return `M${points.join("L")}`;
}

function draw(width, { context, cached, alone }, folds, budget, first) {
  const last = context.length - 1;
  const peak = [...context.slice(first), ...alone.slice(first)].reduce((a, b) => Math.max(a, b), budget) * 1.05 || 1;
  const [right, floor] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const step = (right - MARGIN.left) / Math.max(last - first, 1);
  const x = (call) => MARGIN.left + (call - first) * step;
  const y = (size) => floor - (size / peak) * (floor - MARGIN.top);
  const rule = (kind, size) => svg(`line.${kind}`, { x1: MARGIN.left, x2: right, y1: y(size), y2: y(size) });
  const area = (kind, values) => svg(`path.${kind}`, { d: `${trace(values, first, x, y)}V${floor}H${MARGIN.left}Z` });
  const marked = folds.filter((fold) => fold.call > first);
  const roomy = marked.length * PIXELS_PER_FOLD < width;
  const mark = ({ call }) => svg("circle.fold", { cx: x(call - 1), cy: y(context[call - 1]), r: 3.5 });
  const notch = ({ call }) => svg("line.fold", { x1: x(call - 1), x2: x(call - 1), y1: floor - 4, y2: floor });
  const cursor = svg("line.cursor", { y1: MARGIN.top, y2: floor });
  const tip = el("div.tip");

  function point(event) {
    const call = Math.min(Math.max(first + Math.round((event.offsetX - MARGIN.left) / step), first), last);
    const fold = marked.find((each) => each.call === call + 1);
    const rows = { Context: context[call], "From the cache": cached[call], "Client alone": alone[call] };
    tip.replaceChildren(
      el("b", `Call ${whole(call + 1)}`, fold && ` · folded from ${tokens(fold.before)}`),
      ...Object.entries(rows).map(([name, size]) => el("div", el("span.muted", name), whole(size))),
    );
    tip.style.left = `${x(call) + (x(call) > width / 2 ? -tip.offsetWidth - 12 : 12)}px`;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(call));
  }

  const picture = svg(
    "svg",
    { width, height: HEIGHT, role: "img", "aria-label": "The context's size at each call", onpointermove: point },
    ticks(0, peak, 5).flatMap((size) => [
      rule("grid", size),
      svg("text", { x: MARGIN.left - 8, y: y(size) + 4, "text-anchor": "end" }, tokens(size)),
    ]),
    ticks(first + 1, last + 1, width / 130).map((call) =>
      svg("text", { x: x(call - 1), y: HEIGHT - 5, "text-anchor": x(call - 1) > right - 20 ? "end" : "middle" }, whole(call)),
    ),
    area("alone-area", alone),
    svg("path.alone", { d: trace(alone, first, x, y) }),
    area("context-area", context),
    svg("path.context", { d: trace(context, first, x, y), "stroke-width": roomy ? 1.75 : 0.75 }),
    budget && rule("budget", budget),
    marked.map(roomy ? mark : notch),
    cursor,
  );
  return [picture, tip];
}

/** Shows the newest `calls` calls. */
export function chart(timeline, folds, budget, calls) {
  const frame = el("div.chart", { style: { height: `${HEIGHT}px` } });
  const first = Math.max(timeline.context.length - calls, 0);
  const observer = new ResizeObserver(() => {
    if (frame.isConnected) frame.replaceChildren(...draw(frame.clientWidth, timeline, folds, budget, first));
    else observer.disconnect();
  });
  observer.observe(frame);
  return frame;
}
