// The context's size at each call, with its folds, beside what the client would have sent alone.
//
// It is an element of its own, so that its cursor and its focus outlast new calls.

import { el, svg, update, whole } from "./dom.js";
import { place, toSource } from "./place.js";

const HEIGHT = 264;
const MARGIN = { left: 44, right: 10, top: 12, bottom: 24 };
const PIXELS_PER_FOLD = 10; // closer than this, dots would hide the line
const REACH = 8; // pixels, within which the pointer takes a fold
const LABEL =
  "The context's size at each call. Left and Right move by a call, Up and Down by a fold, and Enter opens a fold.";
const round = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

function ticks(low, high, count) {
  const rough = Math.max((high - low) / count, 1);
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= rough);
  const start = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - start + 1 }, (_, n) => (start + n) * step);
}

/** Where things go. Calls are numbered from 1, and those after `first` are shown. */
function scales(width, { timeline: { context, alone }, budget, first }) {
  const peak = [...context.slice(first), ...alone.slice(first)].reduce((a, b) => Math.max(a, b), budget) * 1.05 || 1;
  const [right, floor] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const step = (right - MARGIN.left) / Math.max(context.length - 1 - first, 1);
  const x = (call) => MARGIN.left + (call - 1 - first) * step;
  const y = (size) => floor - (size / peak) * (floor - MARGIN.top);
  return { width, peak, right, floor, x, y, callAt: (left) => first + 1 + Math.round((left - MARGIN.left) / step) };
}

/** Calls that share a pixel are drawn as their least and greatest, so the path does not grow with their number. */
function trace(values, first, { x, y }) {
  const columns = Map.groupBy(values.slice(first), (_, n) => Math.round(x(first + n + 1)));
  const points = [...columns].flatMap(([at, group]) => [Math.min(...group), Math.max(...group)].map((v) => [at, y(v)]));
  return `M${points.join("L")}`;
}

function picture({ timeline: { context, alone }, budget, first }, folds, scale) {
  const { width, peak, right, floor, x, y } = scale;
  const rule = (kind, size) => svg(`line.${kind}`, { x1: MARGIN.left, x2: right, y1: y(size), y2: y(size) });
  const area = (kind, values) => svg(`path.${kind}`, { d: `${trace(values, first, scale)}V${floor}H${MARGIN.left}Z` });
  const roomy = folds.length * PIXELS_PER_FOLD < width;
  const dot = ({ call }) =>
    svg("circle.fold", { cx: x(call), cy: y(context[call - 1]), r: String(call) === place().fold ? 6.5 : 4 });
  const notch = ({ call }) => svg("line.fold", { x1: x(call), x2: x(call), y1: floor - 5, y2: floor });
  return svg(
    "svg",
    { width, height: HEIGHT, "aria-hidden": true },
    ticks(0, peak, 5).map((size) => [
      rule("grid", size),
      svg("text", { x: MARGIN.left - 8, y: y(size) + 4, "text-anchor": "end" }, round.format(size)),
    ]),
    ticks(first + 1, context.length, width / 100).map((call) =>
      svg("text", { x: x(call), y: HEIGHT - 5, "text-anchor": x(call) > right - 20 ? "end" : "middle" }, whole(call)),
    ),
    area("alone-area", alone),
    svg("path.alone", { d: trace(alone, first, scale) }),
    area("context-area", context),
    svg("path.context", { d: trace(context, first, scale), "stroke-width": roomy ? 1.75 : 0.75 }),
    budget && rule("budget", budget),
    folds.map(roomy ? dot : notch),
  );
}

class Chart extends HTMLElement {
  #model;
  #scale;
  #folds = [];
  #call = Infinity; // under the cursor
  #picture = el("div");
  #cursor = el("div.cursor");
  #tip = el("div.tip", { "aria-live": "polite" });
  #observer = new ResizeObserver(() => this.#draw());

  get model() {
    return this.#model;
  }

  set model(model) {
    this.#model = model;
    if (this.isConnected) this.#draw();
  }

  connectedCallback() {
    this.append(this.#picture, this.#cursor, this.#tip);
    this.#observer.observe(this);
    this.onpointermove = this.onpointerdown = (event) => this.#point(event);
    this.onpointerup = (event) => event.button === 0 && this.#open();
    this.onkeydown = (event) => this.#press(event);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
  }

  get #fold() {
    return this.#folds.find(({ call }) => call === this.#call);
  }

  #draw() {
    const { timeline, folds, first } = this.#model;
    this.#folds = folds.filter(({ call }) => call > first && call <= timeline.context.length);
    this.#scale = scales(this.clientWidth, this.#model);
    update(this.#picture, picture(this.#model, this.#folds, this.#scale));
    this.#moveTo(this.#call);
  }

  #point({ clientX }) {
    const left = clientX - this.getBoundingClientRect().left;
    const distance = ({ call }) => Math.abs(this.#scale.x(call) - left);
    const [nearest] = this.#folds.filter((fold) => distance(fold) <= REACH).sort((a, b) => distance(a) - distance(b));
    this.#moveTo(nearest?.call ?? this.#scale.callAt(left));
  }

  #press(event) {
    const here = this.#call;
    const moves = {
      ArrowLeft: here - 1,
      ArrowRight: here + 1,
      ArrowUp: this.#folds.findLast(({ call }) => call < here)?.call ?? here,
      ArrowDown: this.#folds.find(({ call }) => call > here)?.call ?? here,
      Home: 0,
      End: Infinity,
    };
    if (event.key === "Enter") this.#open();
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#moveTo(moves[event.key]);
  }

  #open() {
    if (this.#fold) location.hash = toSource({ fold: this.#call });
  }

  #moveTo(wanted) {
    const { timeline, first } = this.#model;
    const call = (this.#call = Math.min(Math.max(wanted, first + 1), timeline.context.length));
    const rows = {
      Context: timeline.context,
      "From the cache": timeline.cached,
      "Client alone, about": timeline.alone,
    };
    update(
      this.#tip,
      el("b", `Call ${whole(call)}`),
      Object.entries(rows).map(([name, sizes]) => el("div", el("span.muted", name), whole(sizes[call - 1]))),
      this.#fold && el("p.warn", `Folded ${this.#fold.sizes}. Click or press Enter to see what left.`),
    );
    const [left, width] = [this.#scale.x(call), this.#tip.offsetWidth];
    const beside = left > this.#scale.width / 2 ? left - width - 12 : left + 12;
    this.#tip.style.left = `${Math.min(Math.max(beside, 0), this.#scale.width - width)}px`;
    this.#cursor.style.left = `${left}px`;
    this.#picture.style.cursor = this.#fold ? "pointer" : "";
  }
}

customElements.define("context-chart", Chart);

export const chart = (model) =>
  el("context-chart.chart", { model, tabindex: 0, role: "application", "aria-label": LABEL });
