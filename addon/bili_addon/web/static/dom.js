// Building the page. Strings only ever become text nodes, so nothing in a conversation can become markup.

const SVG = "http://www.w3.org/2000/svg";

function fill(node, classes, items) {
  if (classes.length) node.classList.add(...classes);
  for (const item of items.flat()) {
    if (item instanceof Node || (item && typeof item === "string")) node.append(item);
    else for (const [name, value] of Object.entries(item || {})) set(node, name, value);
  }
  return node;
}

function set(node, name, value) {
  if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
  else if (name === "style") Object.assign(node.style, value);
  else node.setAttribute(name, value);
}

/** `el("p.note", { title: "…" }, "text", child)`. Items that are falsy are left out. */
export function el(selector, ...items) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, items);
}

export function svg(selector, ...items) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, items);
}

/** A title that begins with ">" heads figures. */
export function table(titles, rows) {
  const cell = (tag) => (item, column) => el(titles[column].startsWith(">") ? `${tag}.figure` : tag, item);
  const head = el("tr", titles.map((title) => title.replace(">", "")).map(cell("th")));
  return el("table", el("thead", head), el("tbody", rows.map((row) => el("tr", row.map(cell("td"))))));
}

export const card = (title, aside, ...items) => el("section.card", el("header", el("h3", title), aside), ...items);
export const empty = (text) => el("p.empty", text);

const compact = new Intl.NumberFormat("en", {
  notation: "compact", maximumSignificantDigits: 3, maximumFractionDigits: 1, roundingPriority: "lessPrecision",
});
export const tokens = (count) => compact.format(count);
export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function dollars(amount) {
  const digits = Math.abs(amount) >= 0.0005 && Math.abs(amount) < 0.1 ? 3 : 2;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits: digits });
}

export function ago(moment) {
  const seconds = Date.now() / 1000 - moment;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [];
  return size ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}
