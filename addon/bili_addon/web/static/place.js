// Where the user is. The address's fragment names what is shown; the history entry adds scroll and expanded passages.
//
//   session or project, tab        the main pane
//   q, when, limit; calls          a search's words, period and length; the chart's range
//   ref or fold, of, from          the reader: what is open, of which conversation, and from where on
//   line, match, lead              the words to mark in the reader, and those before them
//   find, page                     the list of conversations

import { el } from "./dom.js";

export const CLOSED = { ref: "", fold: "", of: "", from: "", line: "", match: "", lead: "" };
const NO_SEARCH = { q: "", when: "", limit: "" };

let owner = "";

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The address of this place with these changes. An empty value removes its name. */
export function link(changes) {
  return `#${new URLSearchParams(Object.entries({ ...place(), ...changes }).filter(([, value]) => value))}`;
}

export const toTab = (tab) => link({ ...CLOSED, ...NO_SEARCH, tab });
export const toProject = (project) => link({ ...CLOSED, ...NO_SEARCH, project, session: "", tab: "", page: "" });
export const toSource = (source) => link({ ...CLOSED, of: owner, ...source });

export function toSession(session, tab = place().tab) {
  const { project, page } = place();
  return link({ ...CLOSED, ...NO_SEARCH, session, project: "", tab: project ? "" : tab, page: project ? "" : page });
}

/** A ref as a link. It may begin with its conversation, as `1a2b3c4d:m00042`. */
export function refLink(text) {
  const [ref, of = owner] = text.split(":").reverse();
  return el("a.ref", { href: toSource({ ref, of }) }, text);
}

/** What `build` gives, with its refs leading into this conversation rather than the page's own. */
export function ownedBy(conversation, build) {
  owner = conversation;
  try {
    return build();
  } finally {
    owner = "";
  }
}

/** Change the place without adding to the history, as typing does. */
export function amend(changes) {
  history.replaceState(history.state, "", link(changes));
  dispatchEvent(new Event("redraw"));
}

export const remembered = () => history.state ?? {};
export const remember = (changes) => history.replaceState({ ...remembered(), ...changes }, "");

export const isExpanded = (key) => Boolean(remembered().expanded?.includes(key));

export function expand(keys, wanted) {
  const others = (remembered().expanded ?? []).filter((key) => !keys.includes(key));
  remember({ expanded: wanted ? [...others, ...keys] : others });
  dispatchEvent(new Event("redraw"));
}
