// Building and updating the page. Strings only ever become text nodes, so nothing in a conversation can become markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["onclick", "oninput", "model"];

function fill(node, classes, items) {
  if (classes.length) node.classList.add(...classes);
  for (const item of items.flat(Infinity)) {
    if (item instanceof Node || (item && typeof item === "string")) node.append(item);
    else for (const [name, value] of Object.entries(item || {})) set(node, name, value);
  }
  return node;
}

function set(node, name, value) {
  if (PROPERTIES.includes(name)) node[name] = value;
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

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;

/**
 * Make `parent` hold what `items` describe, by changing only what differs. So focus, selection and scroll stay.
 * A node is reused for the next of the same tag and `data-key`, or with no key, of the same tag and first class.
 */
export function update(parent, ...items) {
  const focused = document.activeElement;
  patch(parent, el("div", items));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it was moved
}

function patch(parent, fresh) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), kindOf);
  const children = [...fresh.childNodes].map((node) => reused(spare.get(kindOf(node))?.pop(), node));
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function reused(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style")
      old.style.cssText = value; // the page's policy forbids setting the attribute
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of PROPERTIES) if (name in old) old[name] = fresh[name];
  if (old instanceof HTMLInputElement && old.value !== fresh.value) old.value = fresh.value;
  if (!("model" in old)) patch(old, fresh); // one with a model draws itself
  return old;
}

/** A title that begins with ">" heads figures. A row is its cells, or `{ key, cells, current }`. */
export function table(titles, rows) {
  const names = titles.map((title) => title.replace(">", ""));
  const cell = (tag) => (item, column) =>
    el(titles[column].startsWith(">") ? `${tag}.figure` : tag, { "data-label": names[column] }, item);
  const row = (each) =>
    Array.isArray(each)
      ? el("tr", each.map(cell("td")))
      : el("tr.leads", { "data-key": each.key, "aria-current": Boolean(each.current) }, each.cells.map(cell("td")));
  return el("table", el("thead", el("tr", names.map(cell("th")))), el("tbody", rows.map(row)));
}

export const card = (title, aside, ...items) =>
  el("section.card", { "data-key": title }, el("header", el("h2", title), aside), items);
export const empty = (text) => el("p.empty", sentence(text));
export const dotted = (...items) => items.filter(Boolean).flatMap((item, place) => (place ? [" · ", item] : [item]));

// Sizes, sums of money and shares come from the server in words. Only exact counts and dates are written here.
export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const time = (seconds) => dates.format(seconds * 1000);

/** One of bili's own messages, begun with a capital, and with what stands in backticks as code. */
export function sentence(text) {
  const pieces = text.replace(/^(?!bili)./, (first) => first.toUpperCase()).split(/`([^`]+)`/);
  return pieces.map((piece, index) => (index % 2 ? el("code", piece) : piece));
}
