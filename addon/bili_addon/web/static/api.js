// Asking the proxy. `bili web` passes the secret in the fragment, from where it moves to this tab's own storage.

export function takeSecret() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("secret");
  if (secret) {
    sessionStorage.setItem("secret", secret);
    history.replaceState(null, "", location.pathname);
  }
}

export async function get(path, query = {}) {
  const headers = { "x-bili-secret": sessionStorage.getItem("secret") ?? "" };
  const reply = await fetch(`/__bili/${path}?${new URLSearchParams(query)}`, { headers }).catch(() => {
    throw new Error("This proxy has stopped. Run `bili web` to open the dashboard again.");
  });
  if (reply.status === 401) throw new Error("This page is locked. Run `bili web` in a terminal to open it.");
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

export const about = (session, what, query) => get(`sessions/${encodeURIComponent(session)}/${what}`, query);
