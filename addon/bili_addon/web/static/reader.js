// The reader, which opens beside any tab: an original, a summary with what it stands for, or what a fold did.

import { about } from "./api.js";
import { counted, dotted, el, time, whole } from "./dom.js";
import { locate, passage } from "./passages.js";
import { CLOSED, link, ownedBy, refLink, toSession } from "./place.js";
import { blockRow, foldLink } from "./summaries.js";

const section = (title, aside, ...items) =>
  el("section", { "data-key": title }, el("header.part", el("h3", title), el("small", aside)), items);

/** A hit's lines are counted in a result's decoded text, so a hit is opened in that form. */
export function loadSource(id, { ref, fold, from, line }) {
  return ref ? about(id, "/original", { ref, from, decoded: line }) : about(id, "/fold", { call: fold, from });
}

/** What a ref stands for. `where` may name a match to mark. */
export function original({ block, sources, passages, next, fold }, where) {
  const isOne = !block && passages.every(({ ref }) => ref === passages[0].ref);
  const listed = passages.map((each, index) =>
    passage(each, `${where.ref} ${where.from} ${index}`, {
      open: isOne,
      found: isOne ? locate(each.text, where) : null,
    }),
  );
  const more =
    next > 0 &&
    el("a.more", { href: link({ ...CLOSED, of: where.of, ref: where.ref, from: next }) }, "The next originals");
  if (!block) return [listed, more];
  const text = { kind: block.tier ? "summary" : "task log", text: block.text, byBili: true };
  const facts = dotted(
    block.tier > 1 && `tier ${block.tier}`,
    ["of ", refLink(block.span)],
    fold && ["since ", foldLink(fold)],
  );
  return [
    el("p.facts", facts),
    passage(text, block.ref, { open: true, found: locate(block.text, where) }),
    sources.length > 0 &&
      section(
        "It replaced",
        "",
        el(
          "ul.rows",
          sources.map((each) => blockRow(each)),
        ),
      ),
    section("Originals", block.span, listed, more),
  ];
}

function folded({ fold, added, removed, removedCount, pageSize }, where) {
  const from = Number(where.from) || 0;
  const shown = removedCount > pageSize ? `${whole(from + 1)}–${whole(from + removed.length)} of ` : "";
  const listed = (passages, name) =>
    passages.map((each, index) => passage(each, `${fold.call} ${name} ${from + index}`));
  // The stubs come first only where they are all that stands for what was removed.
  const leading = added.some(({ kind }) => kind === "summary") ? ["summary", "task log"] : ["stub", "task log"];
  const { true: replacing = [], false: rest = [] } = Object.groupBy(added, ({ kind }) => leading.includes(kind));
  const paid = `cost ${fold.cost}, returned ${fold.returned}; ${fold.hasPaidBack ? `paid back ${fold.paidBack}` : "not yet paid back"} (estimated)`;
  return [
    el("p.facts", dotted(time(fold.at), `${fold.step} fold`, `${fold.sizes} tokens`, paid)),
    !from && replacing.length > 0 && section("Replaced by", "", listed(replacing, "replacing")),
    section(
      "Removed",
      `${shown}${counted(removedCount, "passage")}; a ref opens the whole of one`,
      listed(removed, "removed"),
      from + pageSize < removedCount && el("a.more", { href: link({ from: from + pageSize }) }, "The next passages"),
    ),
    !from && rest.length > 0 && section("Also put in", counted(rest.length, "passage"), listed(rest, "rest")),
  ];
}

/** The reader's contents. `lack` stands in for a value that has not come. */
export function source(where, value, lack) {
  const title = where.ref ?? `The fold at call ${where.fold}`;
  const elsewhere = where.of && el("a.more", { href: toSession(where.of) }, `Conversation ${where.of.slice(0, 8)}`);
  const close = el("a.close", { href: link(CLOSED), title: "Esc" }, "Close");
  const body = value ? ownedBy(where.of, () => (where.ref ? original : folded)(value, where)) : lack;
  return [
    el("header.top", el("h2", title), elsewhere, close),
    el("div", { "data-key": `${title} ${where.from}` }, body),
  ];
}
