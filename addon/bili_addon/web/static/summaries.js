// The tabs of what stands for folded history: the tree of summaries; and the rules, the checkpoint and the task log.

import { about } from "./api.js";
import { card, dotted, el, empty, sentence, time, whole } from "./dom.js";
import { linked } from "./passages.js";
import { place, refLink, toSource } from "./place.js";
import { pinList } from "./project.js";

const OPENING_LENGTH = 400;

export const foldLink = ({ call, at }) =>
  el("a.ref", { href: toSource({ fold: call }) }, `call ${whole(call)}, ${time(at)}`);

/** A summary or a finished task, as a row that opens it. */
export function blockRow({ ref, tier, span, text, inView, task, fold }, ...below) {
  const current = place().ref === ref;
  const title = task ? task.title : `${tier ? "Summary" : "Older tasks"} ${ref}`;
  const facts = dotted(task?.date, task && ref, tier > 1 && `tier ${tier}`, refLink(span), fold && foldLink(fold));
  return el(
    "li",
    { "data-key": ref },
    el(
      "div.leads",
      { "aria-current": current },
      el(
        "header",
        el("a", { href: toSource({ ref }) }, title),
        el("small", facts),
        inView && el("span.badge", "in view"),
      ),
      el("p.opening", task ? task.outcome : text.slice(0, OPENING_LENGTH)),
    ),
    below,
  );
}

export const summaries = {
  title: "Summaries",
  follows: true,
  load: ({ id }) => about(id, "/blocks"),
  draw({ summaries: all }) {
    if (!all.length)
      return empty("No summary has been written yet. The overview lists any folds that made only stubs.");
    const byRef = new Map(all.map((each) => [each.ref, each]));
    const distilled = new Set(all.flatMap((each) => each.sources));
    const tree = (list) => el("ul.rows", list.toReversed().map(branch));
    function branch(summary) {
      const sources = summary.sources.map((ref) => byRef.get(ref)).filter(Boolean);
      return blockRow(summary, sources.length > 0 && tree(sources));
    }
    return card(
      "Summaries",
      el("small", "newest first, each above those that it replaced"),
      tree(all.filter(({ ref }) => !distilled.has(ref))),
    );
  },
};

export const tasks = {
  title: "Tasks and rules",
  follows: true,
  load: ({ id }) => about(id, "/tasks"),
  draw({ tasks: log, rules, pins, checkpoint }) {
    const stated = rules.map(({ text, ref, date }) =>
      el("li", el("p", text), el("small", dotted(["said in ", refLink(ref)], date))),
    );
    const inForce = [...stated, ...pinList(pins)];
    const none = (text) => el("p.muted", text);
    return [
      card(
        "Rules",
        el("small", sentence("`bili pins` numbers them, and `bili unpin` ends one")),
        inForce.length ? el("ul.rows", inForce) : none("No rule has been stated or pinned."),
      ),
      card(
        "The task in hand",
        el("small", "the newest checkpoint"),
        checkpoint ? el("pre.prose", linked(checkpoint)) : none("No checkpoint has been written yet."),
      ),
      card(
        "Finished tasks",
        el("small", "newest first"),
        log.length
          ? el(
              "ul.rows",
              log.toReversed().map((each) => blockRow(each)),
            )
          : none("No task has been logged as finished."),
      ),
    ];
  },
};
