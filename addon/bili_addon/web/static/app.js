// The frame. `draw` makes the whole page from the place and the answers so far, and runs whenever either changes.

import { about, Answer, get, takeSecret } from "./api.js";
import { dotted, el, empty, sentence, update } from "./dom.js";
import { overview } from "./overview.js";
import { amend, CLOSED, link, place, remember, remembered, toProject, toSession, toTab } from "./place.js";
import { conversations, projectHeading } from "./project.js";
import { loadSource, source } from "./reader.js";
import { request } from "./request.js";
import { search } from "./search.js";
import { finder, laneList, laneState, overall, PAGE_SIZE, sessionList } from "./sidebar.js";
import { summaries, tasks } from "./summaries.js";

const POLL_MS = 3000;
const PATIENCE_MS = 5000; // `bili web` itself waits 3 s for a silent lane
const SCROLL_MS = 100;
const SESSION_TABS = { overview, summaries, tasks, search, view: request };
const PROJECT_TABS = { conversations, search };

const part = (id) => document.getElementById(id);
const [lanes, list, subject, pane, reader] = Array.from({ length: 5 }, () => new Answer());
const drawnFrom = new Map();
let polls = 0;
let arrived = {}; // the panes as of the last change of place, and what is still to be scrolled
let opener; // the link that opened the reader

const paneOf = ({ session, project, tab }) => JSON.stringify([session, project, tab]);

/** Write the whole id of the conversation that is shown into the address, so that a reload shows the same one. */
function pin(session) {
  arrived.main = paneOf({ ...place(), session });
  amend({ session });
}

/** Draw a part of the page, unless all that it is made from is as it was. */
function show(id, sources, build) {
  const all = [location.hash, JSON.stringify(remembered().expanded), ...sources];
  if (drawnFrom.get(id)?.every((each, index) => each === all[index])) return;
  drawnFrom.set(id, all);
  update(part(id), build());
}

/** What stands in for an answer that has not come. */
function lack({ error }) {
  if (!error) return el("p.empty.waiting", "Loading…");
  return error.status === 404 ? el("div.empty", el("h2", "Not found"), sentence(error.message)) : empty(error.message);
}

function drawTrouble() {
  const silent = lanes.value?.lanes.find(({ state }) => state === "not answering");
  const stale = [list, subject, pane].find(({ value, error }) => value && error);
  const error = lanes.error ?? list.error ?? stale?.error;
  const message = error?.message ?? (silent && `the lane ${silent.lane} is not answering: ${silent.detail}`);
  update(
    part("trouble"),
    message && sentence(message),
    error && list.value && el("span", " What is shown may be out of date."),
  );
  part("trouble").hidden = !message;
  document.body.style.setProperty("--top", `${part("trouble").offsetHeight}px`);
}

function drawSidebar({ find, page, project }) {
  lanes.want("lanes", polls, () => get("overview", {}, { patienceMs: PATIENCE_MS }));
  const from = project ? 0 : (Number(page) || 0) * PAGE_SIZE; // on a project's page, `page` is of its own table
  list.want("list", `${polls} ${from} ${find}`, () => get("sessions", { limit: PAGE_SIZE, from, find }));
  show("state", [lanes.value, lanes.error], () => laneState(lanes));
  show("lanes", [lanes.value, lanes.error], () => laneList(lanes));
  show("find", [], finder);
  show("sessions", [list.value], () => list.value && sessionList(list.value));
  show("overall", [list.value], () => list.value && overall(list.value));
}

function sessionHeading({ conversation, shortId, parent, project, ago }) {
  const { title, client, lane, model } = conversation;
  const above = dotted(
    project && el("a", { href: toProject(project.root), title: project.root }, project.name || project.root),
    parent && ["Sub-agent of ", el("a", { href: toSession(parent.id) }, parent.title || parent.shortId)],
  );
  return [
    above.length > 0 && el("p.above", above),
    el("h1", { title }, title || "Untitled conversation"),
    el("p.muted", dotted(el("code", shortId), client || lane, model, ago)),
  ];
}

function drawMain({ session, project, tab, q, when, limit, page }) {
  const tabs = project ? PROJECT_TABS : SESSION_TABS;
  const name = Object.hasOwn(tabs, tab) ? tab : Object.keys(tabs)[0];
  const { load, follows, draw: drawPane } = tabs[name];
  subject.want(project ?? session, polls, () => (project ? get("project", { project }) : about(session, "")));
  const found = subject.value;
  const id = found?.conversation?.id;
  if (id && id !== session) return pin(id); // it was given by its start
  const progress = follows && JSON.stringify(project ? [polls] : [found?.conversation.seenAt, found?.totals]);
  pane.want(found && `${project ?? id} ${name}`, JSON.stringify([progress, q, when, limit, page]), () =>
    load({ ...place(), id }),
  );

  const reload = () => (pane.expire(), draw());
  show("heading", [found], () => found && (project ? projectHeading(found, project) : sessionHeading(found)));
  show("tabs", [subject.error?.status], () => {
    const offered = (project || session) && subject.error?.status !== 404 ? Object.entries(tabs) : [];
    return offered.map(([key, { title }]) =>
      el("a", { href: toTab(key), "data-key": key, "aria-current": key === name }, title),
    );
  });
  show("pane", [found, subject.error, pane.value, pane.error, list.value && !session, list.error], () => {
    if (!session && !project)
      return list.value ? empty("No conversation yet. `bili-launch CLIENT` starts one.") : lack(list);
    if (!found || !pane.value) return lack(found ? pane : subject);
    return el("div.stack", { "data-key": `${project ?? id} ${name}` }, drawPane(pane.value, found, reload));
  });
  document.title = found ? `${found.name ?? (found.conversation.title || found.shortId)} · bili` : "bili";
}

function drawReader({ session, of = session, ref, fold, from, line }) {
  const open = Boolean(of && (ref || fold)) && subject.error?.status !== 404;
  reader.want(open && JSON.stringify([of, ref, fold, from, Boolean(line)]), "", () => loadSource(of, place()));
  part("reader").hidden = !open;
  show("reader", [open, reader.value, reader.error], () => open && source(place(), reader.value, lack(reader)));
}

/** Once what was asked for has come, scroll to where the user was, or else to the top or the match. */
function settle() {
  const { y, readerY } = arrived.scroll;
  if (arrived.paneWaits && pane.value && pane.settled) {
    arrived.paneWaits = false;
    scrollTo(0, y);
  }
  if (arrived.readerWaits && reader.value) {
    arrived.readerWaits = false;
    const [panel, mark] = [part("reader"), part("reader").querySelector("mark")];
    const toMark = mark ? panel.scrollTop + mark.getBoundingClientRect().top - innerHeight / 3 : 0;
    panel.scrollTop = readerY ?? toMark;
  }
}

function draw() {
  const newest = list.value?.sessions[0];
  if (newest && !place().session && !place().project) return pin(newest.conversation.id);
  drawSidebar(place());
  drawMain(place());
  drawReader(place());
  drawTrouble();
  settle();
}

/** The place has changed: by a link, by Back, or by loading the page. */
async function arrive() {
  if (place().secret) await takeSecret().then(poll);
  const { ref, fold, of, from, line, match, lead } = place();
  const [before, main] = [arrived, paneOf(place())];
  const opened = ref || fold ? JSON.stringify([ref, fold, of, from, line, match, lead]) : "";
  const stays = main === before.main;
  const returns = Boolean(history.state);
  if (!returns) remember(stays ? { y: scrollY, expanded: before.expanded } : { y: 0 });
  const scroll = { y: 0, ...remembered() };
  arrived = { main, opened, scroll, expanded: scroll.expanded, paneWaits: returns || !stays, readerWaits: true };
  if (opened && !before.opened) opener = document.activeElement;
  if (!stays) showMenu(false);
  holdingStill(stays && opener, draw);
  if (opened && opened !== before.opened) part("reader").focus({ preventScroll: true });
  else if (!opened && before.opened && opener?.isConnected) opener.focus({ preventScroll: true });
  else if (before.main && !stays && hasLostFocus()) document.querySelector("main").focus({ preventScroll: true });
}

const hasLostFocus = () => document.activeElement === document.body || !document.activeElement.checkVisibility();

/** Opening the reader narrows the pane and so moves its text. This keeps one node of it in its place. */
function holdingStill(node, change) {
  const top = () => (node && part("pane").contains(node) ? node.getBoundingClientRect().top : NaN);
  const before = top();
  change();
  if (before > 0 && before < innerHeight) scrollBy(0, top() - before || 0);
}

function rememberScroll() {
  arrived.expanded = remembered().expanded;
  if (!arrived.paneWaits) remember({ y: scrollY });
  if (!arrived.readerWaits) remember({ readerY: part("reader").scrollTop });
}

function showMenu(open) {
  part("menu").setAttribute("aria-expanded", open);
}

function poll() {
  polls += 1;
  for (const answer of [pane, reader]) if (answer.error) answer.expire();
  if (arrived.scroll) draw();
}

function onKey({ key, target }) {
  if (key !== "Escape" || target.value) return; // in a box, it first clears the text
  if (arrived.opened) location.hash = link(CLOSED);
  else showMenu(false);
}

let scrolling;
history.scrollRestoration = "manual";
part("skip").onclick = () => document.querySelector("main").focus();
part("menu").onclick = () => showMenu(part("menu").ariaExpanded !== "true");
addEventListener("scroll", () => (clearTimeout(scrolling), (scrolling = setTimeout(rememberScroll, SCROLL_MS))), true);
addEventListener("click", rememberScroll, true);
addEventListener("keydown", onKey);
await arrive();
addEventListener("hashchange", arrive);
addEventListener("redraw", draw);
addEventListener("resize", drawTrouble);
document.addEventListener("visibilitychange", () => document.hidden || poll());
setInterval(() => document.hidden || poll(), POLL_MS);
