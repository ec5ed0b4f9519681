// The overview tab: money, the context over time, the budget's ledgers, the cache and the folds.

import { about } from "./api.js";
import { chart } from "./chart.js";
import { card, counted, dollars, el, empty, table, tokens, whole } from "./dom.js";

const NEWEST_FOLDS = 8;
const RANGES = [[300, "Last 300"], [2000, "Last 2,000"], [Infinity, "All"]];
const KEYS = { context: "With bili", alone: "Client alone, compacting by itself (estimated)", budget: "Budget", fold: "Fold" };
const FILLING = ["static", "dynamic", "working"];

let range = RANGES[0][0];

const amount = ({ usd, pct }) => (usd === null ? `${pct.toFixed(2)}% of spend` : dollars(usd));
const figure = (title, value, beside, note) =>
  el("section.card.stat", el("h3", title), el("p", value, el("span.muted", beside)), el("small", note));

function figures(totals, status) {
  const share = `${Math.round(totals.savedPct)}%`;
  const priced = totals.spentUsd !== null;
  const saved = el(`b.${totals.savedPct < 0 ? "bad" : "good"}`, priced ? dollars(totals.savedUsd) : share);
  const spent = el("b", priced ? dollars(totals.spentUsd) : "Not known");
  const [cached, alone] = [`${Math.round(totals.cacheHitPct)}% cached`, `about ${tokens(totals.aloneTokens)} without bili`];
  const basis = status && `${status.measured ? "measured" : "estimated"}; the client holds ${tokens(status.rawTokens)}`;
  return el(
    "div.stats",
    figure("Saved", saved, priced && share, totals.savingBasis),
    figure("Spent", spent, counted(totals.calls, "call"), totals.spendBasis),
    figure("Input tokens", el("b", tokens(totals.inputTokens)), cached, alone),
    status && figure("Context now", el("b", tokens(status.context)), `of ${tokens(status.ledgers.budget)}`, basis),
  );
}

function history(timeline, folds, budget) {
  const calls = timeline.context.length;
  if (calls < 2) return card("Context at each call", null, empty("The chart begins with the second call."));
  const offered = RANGES.filter(([size]) => size < calls || size === Infinity);
  const chosen = offered.find(([size]) => size >= range)[0];
  const choose = (size) => () => {
    range = size;
    section.replaceWith(history(timeline, folds, budget));
  };
  const buttons = offered.map(([size, name]) => el("button", { onclick: choose(size), "aria-pressed": size === chosen }, name));
  const legend = Object.entries(KEYS).map(([kind, name]) => el("span", el(`i.key.${kind}`), name));
  const aside = el("div.legend", legend, offered.length > 1 && el("div.switch", buttons));
  const section = card("Context at each call", aside, chart(timeline, folds, budget, chosen));
  return section;
}

function ledgers(rows, status) {
  const { budget, window } = status.ledgers;
  const filling = rows.filter(([name]) => FILLING.includes(name));
  const bar = el("div.bar", filling.map(([name, size]) => el(`i.${name}`, { style: { width: `${(100 * size) / budget}%` } })));
  const lines = rows.map(([name, size, meaning]) => [el("span.name", el(`i.key.${name}`), name), whole(size), el("span.muted", meaning)]);
  const source = el("small", `${tokens(budget)} of a ${tokens(window)} window (${status.windowSource})`);
  return card("Budget", source, bar, table(["Ledger", ">Tokens", ""], lines));
}

function misses({ causes, totals }) {
  const parts = { read: totals.cachedTokens, written: totals.writtenTokens, uncached: totals.freshTokens };
  const width = (size) => ({ style: { width: `${(100 * size) / totals.inputTokens}%` } });
  const bar = el("div.bar", Object.entries(parts).map(([name, size]) => el(`i.${name}`, width(size))));
  const legend = Object.entries(parts).map(([name, size]) => el("span", el(`i.key.${name}`), `${tokens(size)} ${name}`));
  const rows = causes.map((each) => [each.cause, whole(each.requests), tokens(each.tokens), amount(each.cost)]);
  const causesTable = table(["Missed because of", ">Requests", ">Tokens", ">Extra cost"], rows);
  const ours = `bili added ${counted(totals.summaryCalls, "summary call")} and ${counted(totals.hiddenRounds, "recall round")}.`;
  return card("Prompt cache", el("div.legend", legend), bar, causesTable, el("small.foot", ours, " Every figure includes them."));
}

function payback(folds) {
  if (!folds.length) return null;
  const paid = folds.filter((fold) => fold.paidBackAfter).length;
  const rows = folds.slice(-NEWEST_FOLDS).reverse().map((fold) => [
    whole(fold.call),
    fold.step,
    `${tokens(fold.before)} → ${tokens(fold.after)}`,
    amount(fold.cost),
    amount(fold.returned),
    fold.paidBackAfter ? el("span.good", `after ${counted(fold.paidBackAfter, "call")}`) : el("span.warn", "not yet"),
  ]);
  const aside = el("small", `${whole(paid)} of ${whole(folds.length)} have paid back (estimated)`);
  const titles = ["Call", "Step", ">Context", ">Cost", ">Returned", ">Paid back"];
  return card(folds.length > NEWEST_FOLDS ? "Newest folds" : "Folds", aside, table(titles, rows));
}

export async function overview(id) {
  const { session, cache, timeline } = await about(id, "detail");
  const { status } = session.conversation;
  return el(
    "div.stack",
    session.notes.map((note) => el("p.note", note)),
    figures(session.totals, status),
    history(timeline, cache.folds, status?.ledgers.budget ?? 0),
    el("div.pair", status && ledgers(session.budget, status), misses(cache)),
    payback(cache.folds),
    session.wayBack && el("small", session.wayBack),
  );
}
