// A conversation's text: one passage with its label, its images, its refs as links, and a match marked.

import { counted, el, whole } from "./dom.js";
import { expand, isExpanded, refLink } from "./place.js";

const REF = /\b((?:[0-9a-f]{8}:)?(?:m\d{5,}(?:[–-]m\d{5,})?|b[1-9]\d{0,4}))\b/;
const INLINE_IMAGE = /^image\/(png|jpeg|gif|webp)$/;
const SHORT = { lines: 7, length: 700 };
const ROOMY = { lines: 60, length: 6000 };
const ROOMY_KINDS = ["user", "summary", "checkpoint", "rules", "task log"];
const LONGEST_SHOWN = 60_000; // characters; a browser takes seconds to lay out megabytes
const LABELS = {
  call: "tool call",
  result: "tool result",
  reminder: "client's note",
  relayed: "relayed by the client",
  recall: "bili's answer",
};

/** The text with each ref as a link. */
export const linked = (text) => text.split(REF).map((piece, index) => (index % 2 ? refLink(piece) : piece));

/** Where in the text the hit's words are: `[start, end]`, or null if its line does not hold them. */
export function locate(text, { line, match = "", lead = "" }) {
  const lines = line ? text.split("\n", Number(line)) : [];
  if (lines.length !== Number(line) || !lines.at(-1).includes(match)) return null;
  const led = lines.at(-1).indexOf(lead + match);
  const column = match && led >= 0 ? led + lead.length : lines.at(-1).indexOf(match);
  const start = lines.slice(0, -1).reduce((sum, each) => sum + each.length + 1, column);
  return [start, start + (match || lines.at(-1)).length];
}

function attachment({ mime, data }) {
  if (!data || /^\w+:/.test(data))
    return el("p.absent", `${mime}, given by its address, which this page does not fetch: ${data}`);
  if (!INLINE_IMAGE.test(mime))
    return el("p.absent", `A file (${mime}). `, el("code", "bili show REF --media 1 -o FILE"), " saves it.");
  return el("img", {
    src: `data:${mime};base64,${data.replaceAll("-", "+").replaceAll("_", "/")}`,
    alt: `An image (${mime})`,
  });
}

export function isLong({ kind, text }) {
  const limit = ROOMY_KINDS.includes(kind) ? ROOMY : SHORT;
  return text.length > limit.length || text.split("\n", limit.lines + 1).length > limit.lines;
}

/** `text` within `[from, to]`, with `found` marked. */
function marked(text, [from, to], found, shown) {
  const [start, end] = found ?? [to, to];
  return [shown(text.slice(from, start)), found && el("mark", text.slice(start, end)), shown(text.slice(end, to))];
}

/**
 * `key` names the passage on the page, so that it stays expanded. A long one is clamped, unless it is `open`.
 * `found` is the place of a match.
 */
export function passage(item, key, { open = false, found = null } = {}) {
  const { kind, ref, text, tool, failed, media = [], byBili, withheld } = item;
  const expanded = isExpanded(key);
  const from = found && !expanded ? Math.max(found[0] - LONGEST_SHOWN / 2, 0) : 0;
  const to = expanded ? text.length : Math.min(Math.max(from + LONGEST_SHOWN, found?.[1] ?? 0), text.length);
  const cut = to - from < text.length;
  const clamps = !open && isLong(item);
  const lines = text.split("\n").length;
  const extent = lines > 1 && !cut ? counted(lines, "line") : counted(text.length, "character");
  const toggle = el(
    "button.more",
    { "aria-expanded": expanded, onclick: () => expand([key], !expanded) },
    expanded ? "Show less" : `Show all ${extent}`,
  );
  const hidden = byBili && !ref && ["call", "recall"].includes(kind);
  return el(
    byBili ? "article.passage.ours" : "article.passage",
    { "data-key": key, "data-kind": kind },
    el(
      "header",
      el("b.tag", LABELS[kind] ?? kind),
      kind !== "call" && tool && el("span.muted", tool),
      ref && refLink(ref),
      failed && el("span.bad", "failed"),
      byBili && ["user", "assistant"].includes(kind) && el("span.muted", "quoted by bili"),
      hidden && el("span.muted", "hidden from the client"),
    ),
    el(
      "div",
      from > 0 && el("p.absent", `${whole(from)} characters come before this.`),
      text &&
        el(
          clamps && !expanded ? "pre.text.clamped" : "pre.text",
          marked(text, [from, to], found, byBili ? linked : String),
        ),
      withheld > 0 && el("p.absent", `${counted(withheld, "character")}, which bili never stores`),
      !text && !withheld && !media.length && el("p.absent", kind === "thinking" ? "Encrypted or empty" : "Empty"),
      (clamps || cut || expanded) && toggle,
      media.map(attachment),
    ),
  );
}
