// A project: its sums, its pinned rules, and its conversations with their sub-agents.

import { get } from "./api.js";
import { card, counted, dotted, el, sentence, table, whole } from "./dom.js";
import { toSession } from "./place.js";
import { PAGE_SIZE, pager, result } from "./sidebar.js";

export function projectHeading({ name, count, subAgentCount }, root) {
  const counts = [counted(count, "conversation"), subAgentCount && counted(subAgentCount, "sub-agent")];
  return [el("p.above", "Project"), el("h1", name), el("p.muted", dotted(el("code", root), ...counts))];
}

/** The cards of headline figures. One with a `href` leads to its source. */
export function figures(list) {
  const figure = ({ title, value, beside, basis, tone, href }) =>
    el(
      href ? "a.card.stat" : "section.card.stat",
      href && { href },
      el("h2", title),
      el("p", el(tone ? `b.${tone}` : "b", value), beside && [" ", el("span.muted", beside)]),
      el("small", basis),
    );
  return el("div.stats", list.map(figure));
}

export function sessionTable(sessions) {
  const row = ({ conversation: { id, title, client, lane }, main = id, shortId, totals, ago, subAgentCount }) => {
    const name = el(id === main ? "a" : "a.sub-agent", { href: toSession(id) }, title || shortId);
    const below = id === main && subAgentCount > 0 && el("small", ` ${counted(subAgentCount, "sub-agent")}`);
    const sums = [whole(totals.calls), whole(totals.folds), totals.calls > 0 && result(totals)];
    return { key: id, cells: [[name, below], client || lane, el("span.name", ago), ...sums] };
  };
  return table(["Title", "Client", "Last call", ">Calls", ">Folds", ">Result"], sessions.map(row));
}

export function pinList(pins) {
  const pin = ({ id, text, project }) =>
    el("li", el("p", text), el("small", `pin ${id} · holds ${project ? `in ${project}` : "everywhere"}`));
  return pins.map(pin);
}

export const conversations = {
  title: "Conversations",
  follows: true,
  load: ({ project, page }) => get("sessions", { project, limit: PAGE_SIZE, from: (Number(page) || 0) * PAGE_SIZE }),
  draw: ({ sessions, count }, project) => [
    figures(project.figures),
    project.pins.length > 0 &&
      card("Pinned rules", el("small", sentence("`bili unpin NUMBER` ends one")), el("ul.rows", pinList(project.pins))),
    card("Conversations", el("small", "newest first"), sessionTable(sessions), pager(count)),
  ],
};
