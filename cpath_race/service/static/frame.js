// What every page shares. Addresses are relative, and people's text is only ever set as text.

const address = new URL(location);
if (address.searchParams.has("token")) { // it is a cookie now, and should not be copied with the address
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

export const $ = (selector) => document.querySelector(selector);

/** An element: el("a", {href, onclick}, "text", child). */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

/** The response, or an Error with the server's own sentence and its `status`. A body is sent as JSON. */
export async function request(path, { body, ...options } = {}) {
  const json = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, { ...(body === undefined ? {} : json), ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}

/** Show a message above the page until it is clicked; with none, hide it. */
export function notify(message) {
  Object.assign($("#notice"), { textContent: message ?? "", hidden: !message, onclick: () => notify() });
}

addEventListener("unhandledrejection", ({ reason }) => reason?.name === "AbortError" || notify(reason?.message));
