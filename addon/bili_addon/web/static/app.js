// The frame: lanes, conversations and tabs. The fragment holds what is shown, so Back and reload work.

import { get, takeSecret } from "./api.js";
import { ago, counted, el, empty } from "./dom.js";
import { overview } from "./overview.js";
import { search, summaries, view } from "./reading.js";

const POLL_MS = 3000;
const TABS = {
  overview: ["Overview", overview],
  summaries: ["Summaries", summaries],
  search: ["Search", search],
  view: ["What the model sees", view],
};
const TONES = { managing: "good", "not answering": "bad" };

let listed = [];
let shown = {};
const drawnFrom = new Map();

/** Redraw only what has changed, which keeps the focus and the selection where they are. */
function redraw(id, data, build) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(id) !== key) document.getElementById(id).replaceChildren(...build());
  drawnFrom.set(id, key);
}

const link = (session, tab) => `#${new URLSearchParams({ session, tab })}`;

function lane({ lane, state, detail, warnings }) {
  const name = el("div", el(`span.dot.${TONES[state] ?? "warn"}`), el("b", lane), el("span.muted", state));
  return el("div.lane", name, el("small", detail), warnings.map((text) => el("small.warn", text)));
}

function entry({ conversation, shortId, totals }, current, tab) {
  const facts = [conversation.lane, counted(totals.calls, "call"), ago(conversation.seenAt)].join(" · ");
  const saved = el(`span.${totals.savedPct < 0 ? "bad" : "good"}`, { title: totals.saving }, `${Math.round(totals.savedPct)}%`);
  const attributes = { href: link(conversation.id, tab), "aria-current": conversation.id === current };
  return el("a", attributes, el("span.title", conversation.title || shortId), el("small", el("span", facts), saved));
}

function heading({ conversation, shortId }) {
  const facts = [conversation.client || conversation.lane, conversation.model, conversation.project];
  const title = el("h1", { title: conversation.title }, conversation.title || "Untitled conversation");
  return [title, el("p.muted", el("code", shortId), facts.filter(Boolean).map((fact) => ` · ${fact}`))];
}

async function show() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const withId = (id) => listed.find(({ conversation }) => conversation.id === id);
  const session = withId(wanted.get("session")) ?? withId(shown.id) ?? listed[0];
  if (!session) {
    shown = {};
    for (const id of ["sessions", "heading", "tabs"]) redraw(id, null, () => []);
    document.getElementById("pane").replaceChildren(empty("No conversation yet. Start one with bili-launch CLIENT."));
    return;
  }
  const { id, seenAt } = session.conversation;
  const tab = Object.hasOwn(TABS, wanted.get("tab")) ? wanted.get("tab") : "overview";
  const times = listed.map(({ conversation }) => ago(conversation.seenAt));
  redraw("sessions", [listed, times, id, tab], () => listed.map((each) => entry(each, id, tab)));
  redraw("heading", session.conversation, () => heading(session));
  redraw("tabs", [id, tab], () =>
    Object.entries(TABS).map(([name, [title]]) => el("a", { href: link(id, name), "aria-current": name === tab }, title)),
  );
  // Only the overview follows new calls. The other tabs are for reading, and must hold still.
  const key = JSON.stringify([id, tab, tab === "overview" && [seenAt, session.totals]]);
  if (key === shown.key) return;
  const mine = (shown = { id, key });
  const pane = await TABS[tab][1](id).catch((error) => {
    mine.key = null;
    return empty(error.message);
  });
  if (shown !== mine) return;
  document.getElementById("pane").replaceChildren(pane);
  pane.querySelector("input")?.focus();
}

async function refresh() {
  const trouble = document.getElementById("trouble");
  takeSecret();
  try {
    const { lanes } = await get("overview");
    redraw("lanes", lanes, () => (lanes.length ? lanes.map(lane) : [el("small.lane", "No proxy is running.")]));
    const { totals, sessions } = await get("sessions");
    listed = sessions;
    redraw("overall", totals, () => (totals.calls ? [`${totals.saving} in all`] : []));
    await show();
    trouble.hidden = true;
  } catch (error) {
    trouble.textContent = error.message;
    trouble.hidden = false;
  }
}

addEventListener("hashchange", () => (location.hash.includes("secret=") ? refresh() : show()));
await refresh();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await refresh();
}
