// Search in a conversation or a project. A query that is a ref gives that original.

import { about, get } from "./api.js";
import { card, dotted, el, empty, time } from "./dom.js";
import { amend, ownedBy, place, toSource } from "./place.js";
import { original } from "./reader.js";

const REF = /^\s*(?:(?<of>[0-9a-f]{4,}):)?(?<ref>m\d+(?:\s*[–-]\s*m?\d+)?|b\d+)\s*$/i;

/** A refused query is an answer like any other, so that the box stays while the user types on. */
const orRefusal = (loading) =>
  loading.catch((error) => ([400, 404].includes(error.status) ? { refusal: error.message } : Promise.reject(error)));

async function load({ id, project, q = "", when, limit }) {
  if (!q.trim()) return { q };
  const searching = project
    ? get("project/search", { project, q, when, limit })
    : about(id, "/search", { q, when, limit });
  const { of = id, ref } = REF.exec(q)?.groups ?? {};
  const opening = of && ref ? orRefusal(about(of, "/original", { ref })) : null;
  const [found, named] = await Promise.all([orRefusal(searching), opening]);
  return { q, ...found, named };
}

/** `pieces` are the line's text, in which every second piece is a matched word. */
function hit({ ref, origin, line, pieces, match, lead, conversation, title, at, superseded }) {
  const here = place();
  const target = { ref, line, match, lead, of: here.project && conversation };
  const current =
    here.ref === ref &&
    here.line === String(line) &&
    (here.lead ?? "") === lead &&
    (!here.project || here.of === conversation);
  return el(
    "a.hit",
    { href: toSource(target), "data-key": `${conversation} ${ref} ${line}`, "aria-current": current },
    el(
      "small",
      dotted(
        here.project && el("b", title || "Untitled conversation"),
        el("b", ref),
        origin,
        `line ${line}`,
        at ? time(at) : "undated",
      ),
    ),
    el(
      "code",
      pieces.map((piece, index) => (index % 2 ? el("mark", piece) : piece)),
    ),
    superseded && el("small.warn", superseded),
  );
}

function draw({ q, hits = [], count, more, refusal, named }) {
  const { project, q: typed = "", when = "" } = place();
  const { of, ref } = REF.exec(q)?.groups ?? {};
  const placeholder = project
    ? "Search all of this project's conversations"
    : "Search all that was said, or give a ref such as m00004";
  const box = (name, value, hint) =>
    el("input", {
      type: "search",
      value,
      placeholder: hint,
      "aria-label": hint,
      oninput: ({ target }) => amend({ [name]: target.value, limit: "" }),
    });
  const longer = more && el("button.more.foot", { onclick: () => amend({ limit: 4 * hits.length }) }, "Show more");
  const nothing = named?.refusal ?? refusal ?? "No line matches. Try fewer or other words.";
  return [
    el("div.boxes", box("q", typed, placeholder), box("when", when, "When, as: 3 days ago")),
    named?.passages &&
      card(
        q.trim(),
        el("small", "the original"),
        ownedBy(of, () => original(named, { of, ref })),
      ),
    hits.length > 0 && card("Best matches", el("small", { role: "status" }, count), hits.map(hit), longer),
    q.trim() && !hits.length && !named?.passages && empty(nothing),
  ];
}

export const search = { title: "Search", load, draw };
