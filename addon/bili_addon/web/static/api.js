// Asking the proxy.
//
// `bili web` passes the install's secret in the fragment, which no server is sent. The page trades it at once for a
// key that is of no use to another account, and keeps only that, where its other tabs can read it.

import { link, place } from "./place.js";

const STOPPED = "The proxy that served this page has stopped. Run `bili web` to open the dashboard again.";
const SILENT = "The proxy that served this page is not answering.";
const LOCKED = "This page is locked. Run `bili web` in a terminal to open it.";
const PATIENCE_MS = 60_000;

/** `status` is 0 when no answer came. `state` says in a word or two what has become of the proxy. */
const failure = (message, status, state) => Object.assign(new Error(message), { status, state });

export async function takeSecret() {
  const { secret } = place();
  if (!secret) return;
  history.replaceState(null, "", link({ secret: "" }));
  const { key } = await get("key", {}, { secret }).catch(() => ({})); // the next request reports what is wrong
  if (key) localStorage.setItem("key", key);
}

export async function get(path, query = {}, { secret = localStorage.getItem("key"), patienceMs = PATIENCE_MS } = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const options = { headers: { "x-bili-secret": secret ?? "" }, signal: AbortSignal.timeout(patienceMs) };
  let reply, text;
  try {
    reply = await fetch(`/__bili/${path}?${given}`, options);
    text = await reply.text();
  } catch (error) {
    throw error.name === "TimeoutError" ? failure(SILENT, 0, "not answering") : failure(STOPPED, 0, "stopped");
  }
  if (reply.status === 401) throw failure(LOCKED, 401, "locked");
  const body = reply.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  const message = body.error?.message.replace(/^bili: /, "") ?? `bili answered ${reply.status} ${reply.statusText}`;
  if (!reply.ok) throw failure(message, reply.status);
  return body;
}

export const about = (session, what, query) => get(`sessions/${encodeURIComponent(session)}${what}`, query);

/** The newest answer for one part of the page: its `value`, or its `error`, or both if a refresh has failed. */
export class Answer {
  #subject;
  #version;
  #loading = null;

  /**
   * Say what should be shown. Another `subject` empties this at once, so that one conversation's text never stands
   * under another's title. Another `version` of the same subject keeps the value until the next has come.
   */
  want(subject, version, load) {
    if (subject !== this.#subject) {
      this.#subject = subject;
      this.value = this.error = this.#version = this.#loading = null;
    }
    if (subject && version !== this.#version && !this.#loading) this.#load(version, load());
    return this;
  }

  get settled() {
    return !this.#loading;
  }

  /** Load it again at the next `want`. */
  expire() {
    this.#version = null;
  }

  async #load(version, loading) {
    [this.#version, this.#loading] = [version, loading];
    const [value, error] = await loading.then(
      (found) => [found, null],
      (failed) => [null, failed],
    );
    if (this.#loading !== loading) return;
    const keeps = error ? error.status !== 404 : JSON.stringify(value) === JSON.stringify(this.value);
    if (!keeps) this.value = value;
    [this.error, this.#loading] = [error, null];
    dispatchEvent(new Event("redraw"));
  }
}
