// The overview tab: money, the context over time, the budget's ledgers, the cache, sub-agents and every fold.

import { about } from "./api.js";
import { chart } from "./chart.js";
import { card, el, empty, sentence, table, time, whole } from "./dom.js";
import { link, place, toSource, toTab } from "./place.js";
import { figures, sessionTable } from "./project.js";

const RANGES = [
  ["300", "Last 300"],
  ["2000", "Last 2,000"],
  ["all", "All"],
];
const KEYS = {
  context: "With bili",
  alone: "Client alone, compacting by itself (estimated)",
  budget: "Budget",
  fold: "Fold",
};
const FILLING = ["static", "dynamic", "working"];

const legend = (items) => items.map(([kind, name]) => el("span", el(`i.key.${kind}`), name));
const bar = (parts, total) =>
  el(
    "div.bar",
    parts.map(([name, size]) => el(`i.${name}`, { style: { width: `${(100 * size) / total}%` } })),
  );

function history(timeline, folds, status) {
  const calls = timeline.context.length;
  const decision = status?.decision && el("p.foot", el("span.muted", "Newest call: "), status.decision);
  if (calls < 2) return card("Context at each call", null, empty("The chart begins with the second call."), decision);
  const offered = RANGES.filter(([size]) => !(Number(size) >= calls));
  const [chosen] = offered.find(([size]) => size === place().calls) ?? offered[0];
  const choices = offered.map(([size, name]) =>
    el("a", { href: link({ calls: size }), "aria-current": size === chosen }, name),
  );
  const aside = el("div.legend", legend(Object.entries(KEYS)), offered.length > 1 && el("div.switch", choices));
  const first = Math.max(calls - (Number(chosen) || calls), 0);
  return card(
    "Context at each call",
    aside,
    chart({ timeline, folds, budget: status?.ledgers.budget ?? 0, first }),
    decision,
  );
}

function ledgers(rows, status, window) {
  const lines = rows.map(([name, size, meaning]) => [
    el("span.name", el(`i.key.${name}`), name),
    whole(size),
    el("span.muted", meaning),
  ]);
  const filling = bar(
    rows.filter(([name]) => FILLING.includes(name)),
    status.ledgers.budget,
  );
  return card(
    "Budget",
    el("small", `${window} (${status.windowSource})`),
    filling,
    table(["Ledger", ">Tokens", ""], lines),
  );
}

function misses({ usage, causes, added }, totals) {
  return card(
    "Prompt cache",
    el("div.legend", legend(usage.map(({ name, text }) => [name, text]))),
    bar(
      usage.map(({ name, size }) => [name, size]),
      totals.inputTokens,
    ),
    table(["Missed because of", ">Requests", ">Tokens", ">Extra cost"], causes),
    el(
      "small.foot",
      `bili added ${added}. Every figure includes them.`,
      totals.unpriced > 0 && " Costs are shares of the spend.",
    ),
  );
}

function foldTable(folds) {
  const row = ({ call, at, step, sizes, cost, returned, paidBack, hasPaidBack }) => {
    const name = el("a", { href: toSource({ fold: call }) }, `Call ${whole(call)}`);
    const cells = [
      name,
      el("span.name", time(at)),
      step,
      sizes,
      cost,
      returned,
      el(hasPaidBack ? "span.good" : "span.warn", paidBack),
    ];
    return { key: call, current: String(call) === place().fold, cells };
  };
  const paid = folds.filter((fold) => fold.hasPaidBack).length;
  const aside = el("small", `${whole(paid)} of ${whole(folds.length)} have paid back (estimated)`);
  return card(
    "Folds",
    aside,
    table(["Fold", "Time", "Step", ">Context", ">Cost", ">Returned", ">Paid back"], folds.map(row).reverse()),
  );
}

export const overview = {
  title: "Overview",
  follows: true,
  load: ({ id }) => about(id, "/detail"),
  draw({ session, timeline, words }, { subAgents }) {
    const { status } = session.conversation;
    const cards = words.figures.map((each) => (each.title === "Context now" ? { ...each, href: toTab("view") } : each));
    const billed = session.totals.calls > 0;
    return [
      session.notes.map((note) => el("p.note", sentence(note))),
      billed
        ? figures(cards)
        : empty(
            "No call of this conversation was made through bili, so it has no figures. It can be read and searched.",
          ),
      billed && history(timeline, words.folds, status),
      billed && el("div.pair", status && ledgers(session.budget, status, words.window), misses(words, session.totals)),
      subAgents.length > 0 && card("Sub-agents", el("small", "not in the figures above"), sessionTable(subAgents)),
      words.folds.length > 0 && foldTable(words.folds),
      session.wayBack && el("small", sentence(session.wayBack)),
    ];
  },
};
