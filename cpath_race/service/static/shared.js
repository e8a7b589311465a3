// What the list and the viewer share. Their state is in the address, so a link or Back restores it.

import { $, api, el } from "./frame.js";

export const state = Object.fromEntries(new URLSearchParams(location.search));
delete state.token;

export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));

export function remember(changes) {
  history.replaceState(null, "", `?${query(Object.assign(state, changes))}`);
}

/** The models, offered in #model if there are several. */
export async function offerModels(onchange) {
  const models = await api("api/models");
  const options = models.map(({ model }) => new Option(model.replaceAll("/", " · "), model, false, model === state.model));
  Object.assign($("#model"), { onchange, hidden: models.length < 2 }).replaceChildren(...options);
  return models;
}

export function share(probability) {
  const bar = el("span", { className: "share" });
  bar.style.setProperty("--share", `${100 * probability}%`);
  return el("span", {}, bar, probability.toFixed(2));
}

export const differs = (one, other) => one.trim().toLowerCase() !== other.trim().toLowerCase();
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
