// The tabs that show a conversation's text: summaries beside their originals, search, and the model's view.

import { about } from "./api.js";
import { card, counted, el, empty } from "./dom.js";

const TYPING_MS = 150;
const INLINE_IMAGE = /^image\/(png|jpeg|gif|webp)$/;
const OURS = ["summary", "stub", "notice", "recall"];

function attachment({ mime, data }) {
  const inline = INLINE_IMAGE.test(mime) && !/^\w+:/.test(data);
  return inline ? el("img", { src: `data:${mime};base64,${data}`, alt: "A stored image" }) : el("small", mime);
}

/** An original, a page at a time. With `line`, that line is marked and scrolled to. */
function original(id, ref, line = 0) {
  const frame = el("div.scroll");
  let linesBefore = 0;
  async function load(page) {
    try {
      const { text, more, media } = await about(id, "show", { ref, page });
      const rows = text.split(/(?<=\n)/);
      const at = line - 1 - linesBefore;
      const mark = rows[at] && el("mark", rows[at]);
      const next = el("button", { onclick: () => (next.remove(), load(page + 1)) }, "Show more");
      frame.append(mark ? el("pre", rows.slice(0, at).join(""), mark, rows.slice(at + 1).join("")) : el("pre", text));
      frame.append(...media.map(attachment), more ? next : "");
      linesBefore += text.split("\n").length - 1;
      if (mark) frame.scrollTop = mark.offsetTop - frame.clientHeight / 3;
      else if (more && line > linesBefore) next.click();
    } catch (error) {
      frame.append(empty(error.message));
    }
  }
  load(1);
  return frame;
}

function choosing(list, onChoice) {
  return (event) => {
    list.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
    event.currentTarget.setAttribute("aria-pressed", true);
    onChoice();
  };
}

export async function summaries(id) {
  const { summaries, checkpoint } = await about(id, "blocks");
  if (!summaries.length) return empty("No summary has been written yet.");
  const byRef = new Map(summaries.map((each) => [each.ref, each]));
  const distilled = new Set(summaries.flatMap((each) => each.sources));
  const [tree, reader] = [el("div.scroll.list"), el("div.pair")];

  function open({ ref, span, tier, text }) {
    const summary = card(`Summary ${ref}`, el("small", `tier ${tier}`), el("div.scroll", el("pre.prose", text)));
    reader.replaceChildren(summary, card("Originals", el("code.muted", span), original(id, span)));
  }
  function branch(summary) {
    const name = el("span", el("b", summary.ref), summary.inView && el("span.tag", "in view"));
    const button = el("button", { onclick: choosing(tree, () => open(summary)) }, name, el("code.muted", summary.span));
    const sources = summary.sources.map((ref) => byRef.get(ref)).filter(Boolean);
    return el("div", button, sources.length && el("div.sources", sources.reverse().map(branch)));
  }

  tree.append(...summaries.filter((each) => !distilled.has(each.ref)).reverse().map(branch));
  tree.querySelector("button").click();
  return el(
    "div.stack",
    checkpoint && el("details.card", el("summary", "Newest checkpoint"), el("pre.prose", checkpoint)),
    el("div.browser", card("Blocks", el("small", "newest first"), tree), reader),
  );
}

export async function search(id) {
  const [list, reader] = [el("div.scroll.list"), el("div")];
  const [count, results] = [el("small"), el("div.pair")];
  let timer;

  function hit({ ref, origin, line, text }) {
    const body = () => original(id, ref, ref.startsWith("m") ? line : line + 1); // a summary gains a title line
    const open = () => reader.replaceChildren(card(ref, el("small", origin), body()));
    const place = el("small", el("b", ref), ` ${origin} · line ${line}`);
    return el("button.hit", { onclick: choosing(list, open) }, place, el("code", text));
  }
  async function run() {
    const q = input.value;
    const { hits = [], message } = await about(id, "search", { q }).catch((error) => error);
    if (q !== input.value) return;
    count.textContent = counted(hits.length, "line");
    list.replaceChildren(...hits.map(hit));
    const nothing = q.trim() ? empty(message ?? "No line matches. Try fewer or other words.") : "";
    results.replaceChildren(...(hits.length ? [card("Best matches", count, list), reader] : [nothing]));
    list.firstChild?.click();
  }

  const typed = () => (clearTimeout(timer), (timer = setTimeout(run, TYPING_MS)));
  const placeholder = "Search every original and summary, folded or not";
  const input = el("input", { type: "search", placeholder, "aria-label": placeholder, oninput: typed });
  return el("div.stack", input, results);
}

export async function view(id) {
  const { passages } = await about(id, "view");
  const passage = ({ kind, ref, text }) =>
    el(
      OURS.includes(kind) ? "details.passage.ours" : "details.passage",
      ["user", "summary"].includes(kind) && { open: "" },
      el("summary", el("span.tag", kind), el("code.muted", ref), el("span.opening", text.slice(0, 200))),
      el("pre", text),
    );
  const aside = el("small", "Without the system prompt and tools, which are never stored. What bili wrote is tinted.");
  return card("The newest request", aside, passages.map(passage));
}
