// The lanes' states, and the conversations by project, each followed by its newest sub-agents.

import { counted, dotted, el, sentence, whole } from "./dom.js";
import { amend, link, place, toProject, toSession } from "./place.js";

export const PAGE_SIZE = 40;
const WORST_FIRST = ["not answering", "passing through", "managing", "no model traffic"];
const TONES = { managing: "good", "passing through": "warn", "no model traffic": "warn", "no proxy running": "muted" };

const dot = (state) => el(`span.dot.${TONES[state] ?? "bad"}`);
export const result = ({ saving, savingBasis, isLoss }) =>
  el(isLoss ? "span.bad" : "span.good", { title: savingBasis }, saving);

/** One state for all, which stays in sight. What the lanes said last does not count once nothing answers. */
export function laneState({ value, error }) {
  if (!value && !error) return null;
  const states = value?.lanes.map(({ state }) => state);
  const state = error
    ? (error.state ?? "failing")
    : (WORST_FIRST.find((each) => states.includes(each)) ?? "no proxy running");
  return [dot(state), state];
}

export function laneList({ value, error }) {
  return (error ? [] : (value?.lanes ?? [])).map(({ lane, state, detail, warnings }) =>
    el(
      "div.lane",
      el("div", dot(state), el("b", lane), el("span.muted", state)),
      el("small", detail),
      warnings.map((text) => el("small.warn", sentence(text))),
    ),
  );
}

export function finder() {
  const oninput = (event) => amend({ find: event.target.value, page: "" });
  const placeholder = "Filter by title or folder";
  return el("input", { type: "search", value: place().find ?? "", placeholder, "aria-label": placeholder, oninput });
}

function entry({ conversation: { id, title }, main, shortId, totals, ago }) {
  const attributes = { href: toSession(id), title, "data-key": id, "aria-current": id === place().session };
  const name = el("span.title", title || shortId);
  if (id !== main) return el("a.sub-agent", attributes, name);
  const facts = dotted(ago, counted(totals.calls, "call"));
  return el("a", attributes, name, el("small", el("span", facts), totals.calls > 0 && result(totals)));
}

function family(members) {
  const [{ main, subAgentCount }] = members;
  const unlisted = subAgentCount - (members.length - 1);
  const more = el(
    "a.sub-agent",
    { href: toSession(main, "overview"), "data-key": `more ${main}` },
    `${whole(unlisted)} more`,
  );
  return [members.map(entry), unlisted > 0 && more];
}

export function sessionList({ sessions, count }) {
  if (!count) return place().find && el("small.none", "No conversation matches.");
  const families = [...Map.groupBy(sessions, ({ main }) => main).values()];
  const projects = Map.groupBy(families, ([{ project }]) => project?.root ?? "");
  const groups = [...projects].map(([root, members]) => {
    const attributes = { href: toProject(root), title: root, "aria-current": root === place().project };
    const name = root ? el("a", attributes, members[0][0].project.name || root) : el("span", "No project");
    return el("section", { "data-key": root }, el("h2", name), members.map(family));
  });
  if (!place().project) return [groups, pager(count)];
  return [groups, count > PAGE_SIZE && el("small.none", `The newest ${PAGE_SIZE} of ${whole(count)}`)];
}

/** Links to the newer and the older page of a list of conversations. */
export function pager(count) {
  const page = Number(place().page) || 0;
  const [first, last] = [page * PAGE_SIZE + 1, Math.min((page + 1) * PAGE_SIZE, count)];
  const step = (name, to, exists) =>
    el(exists ? "a" : "span", { "data-key": name }, exists && { href: link({ page: to }) }, name);
  const position = el("small", first <= last ? `${whole(first)}–${whole(last)} of ${whole(count)}` : "Past the end");
  const newer = Math.min(page, Math.ceil(count / PAGE_SIZE)) - 1;
  return (
    (page > 0 || count > PAGE_SIZE) &&
    el("div.pager", step("Newer", newer, page > 0), position, step("Older", page + 1, last < count))
  );
}

export const overall = ({ totals }) => totals.calls > 0 && [el("span", "In all, estimated"), result(totals)];
