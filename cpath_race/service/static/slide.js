// One slide: the model's call, and the choice of overlay beside the stage.

import { $, api, el, notify } from "./frame.js";
import { differs, offerModels, pause, query, remember, share, state } from "./shared.js";
import { Stage } from "./stage.js";

const STANDINGS = {
  train: "The model was trained on this patient, so its call here says little.",
  val: "Held out from training.",
  test: "Held out from training, as a test slide.",
};
const CLASSLESS = ["tissue", "phenotypes"];
const ON_GREY = ["contribution", "phenotypes"]; // their reds and pinks would be taken for eosin

const key = encodeURIComponent(state.key), view = `view/${key}`;
const [models, slide] = await Promise.all([
  offerModels(({ target }) => location.assign(`?${query({ ...state, model: target.value, class: "", at: "" })}`)),
  api(`${view}?${query({ model: state.model })}`),
]);
const model = models.find((one) => one.model === slide.model), asked = { model: slide.model };
const stage = slide.size && new Stage({
  ...slide,
  tiles: slide.deep && ((level, column, row) => `${view}/tiles/${level}/${column}_${row}.jpg`),
  picture: `${view}/picture.jpg?${query(asked)}`,
});
let chosenClass, loading;

function describe() {
  document.title = `${slide.slide} · cpath-race`;
  $("#name").textContent = slide.slide;
  $("#model").value = slide.model;
  const size = slide.size && `${slide.size.map((side) => side.toLocaleString()).join(" × ")} px`;
  const scale = slide.mpp ? `${Number(slide.mpp.toPrecision(3))} µm/px` : slide.deep && "no known scale";
  $("#facts").textContent = [size, scale].filter(Boolean).join(", ");
  const rows = Object.entries(slide.columns).map((cells) => el("tr", {}, cells.map((text) => el("td", {}, text))));
  $("#details tbody").replaceChildren(...rows);
  $("#details").hidden = !rows.length;
  if (slide.problem) notify(slide.problem + (stage ? " This is the thumbnail that was stored with its features." : ""));
}

/** Previous and next follow the list as it was searched and sorted, and keep the overlay. */
async function offerNeighbours() {
  const { model, search, sort } = state, at = Number(state.at || NaN), offset = Math.max(at - 1, 0);
  $("#back").href = `./?${query({ model, search, sort, offset: at - (at % 50) || "" })}`;
  if (Number.isNaN(at)) return;
  const { slides } = await api(`api/slides?${query({ model, search, sort, offset, limit: 3 })}`);
  for (const [link, to] of [["#previous", at - 1], ["#next", at + 1]]) {
    const aim = () => ($(link).href = `?${query({ ...state, key: slides[to - offset].key, at: to, box: "" })}`);
    if (slides[to - offset]) Object.assign($(link), { hidden: false, onclick: aim, href: aim() });
  }
}

async function predict() {
  $("#prediction").hidden = false;
  $("#prediction h2").textContent = `The model's call on ${model.label}`;
  $("#standing").textContent = "Scoring…";
  try {
    const { predicted, probabilities } = slide.prediction ?? (await api(`api/slides/${key}/prediction?${query(asked)}`));
    chosenClass = model.classes.includes(state.class) ? state.class : predicted;
    const truth = slide.columns[model.label];
    $("#classes").replaceChildren(...model.classes.map((name) => {
      const onchange = () => showOverlay({ class: (chosenClass = name) });
      return el("label", { className: "row", title: "Show this class's overlay" },
        el("input", { type: "radio", name: "class", checked: name === chosenClass, onchange }),
        el("span", { className: "name" }, name === predicted ? el("strong", {}, name) : name),
        share(probabilities[name]));
    }));
    const verdict = truth && `Labelled “${truth}”${differs(truth, predicted) ? ", so the call is wrong" : ""}.`;
    $("#standing").textContent = [verdict, STANDINGS[slide.split]].filter(Boolean).join(" ");
  } catch (error) {
    const waiting = error.status === 409 && !slide.problem;
    $("#standing").textContent = waiting ? "The model has not seen this slide yet." : error.message;
    Object.assign($("#encode"), { hidden: !waiting, onclick: encode });
  }
}

async function encode() {
  let job = await api("api/jobs", { body: { key: state.key, ...asked } });
  $("#encode").hidden = true;
  while (job.status === "queued" || job.status === "running") {
    const bar = el("progress", job.progress ? { value: job.progress } : {});
    $("#standing").replaceChildren(bar, job.status === "queued" ? " Waiting its turn" : " Encoding");
    await pause(0.7);
    job = await api(`api/jobs/${job.id}`);
  }
  $("#standing").textContent = job.error;
  if (!job.error) await predict().then(showOverlay);
}

async function showOverlay(changes) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  remember(changes);
  const kinds = slide.overlays.filter(([kind]) => chosenClass || CLASSLESS.includes(kind));
  const offered = [["none", "None"], ...kinds];
  const [kind] = offered.find(([one]) => one === state.overlay) ?? offered[chosenClass && kinds.length ? 1 : 0];
  $("#overlays").hidden = !kinds.length;
  const focused = $("#kinds").contains(document.activeElement);
  $("#kinds").replaceChildren(...offered.map(([one, title]) =>
    el("button", { ariaPressed: one === kind, onclick: () => showOverlay({ overlay: one }) }, title)));
  if (focused) $("#kinds [aria-pressed=true]").focus();
  $("#shown").hidden = kind === "none";
  $("#legend").replaceChildren(el("progress"));
  $("#top").replaceChildren();
  $("#grey").checked = state.grey ? state.grey === "1" : ON_GREY.includes(kind);
  stage.overlay();
  blend();
  if (kind === "none") return;

  const wish = CLASSLESS.includes(kind) ? {} : { ...asked, class_name: chosenClass };
  const { legend, top } = await api(`${view}/overlays/${kind}?${query(wish)}`, { signal }).catch((error) => {
    return signal.aborted ? Promise.reject(error) : { legend: { caption: error.message } };
  });
  $("#legend").replaceChildren(drawLegend(legend));
  if (!top) return;
  const rest = query({ ...wish, width: stage.width, height: stage.height });
  stage.overlay((level, column, row) => `${view}/overlays/${kind}/${level}/${column}_${row}.png?${rest}`);
  $("#top").replaceChildren(...top.filter(([, tiles]) => tiles.length).flatMap(([heading, tiles]) =>
    [el("h2", {}, heading), el("div", { className: "tiles" }, tiles.map(topTile))]));
}

function drawLegend({ caption, ramp, ends, swatches = [] }) {
  return el("div", {},
    el("div", { className: "quiet" }, caption),
    ramp && el("div", { className: "ramp", style: `background: linear-gradient(90deg, ${ramp})` }),
    ends && el("div", { className: "row ends" }, ends.map((end) => el("span", {}, end))),
    swatches.map(([text, colour]) =>
      el("div", { className: "row" }, el("span", { className: "swatch", style: `background: ${colour}` }), text)));
}

function topTile({ box, text }) {
  return el("button", { onclick: () => visit(box), title: "Go to this tile" },
    slide.deep ? [el("img", { src: `${view}/picture.jpg?box=${box}`, alt: "", loading: "lazy" }), text] : text || "Go");
}

/** With no box, the outline goes. */
function visit(box, immediately) {
  remember({ box: box?.join() });
  $("#leave").hidden = !box;
  box ? stage.visit(box, immediately) : stage.leave();
}

function blend() {
  const shown = !$("#hide").checked && !$("#shown").hidden;
  stage.blend(shown ? Number($("#opacity").value) : 0, shown && $("#grey").checked);
}

describe();
offerNeighbours();
if (model) await predict();
if (stage) {
  await stage.opened;
  if (/^\d+(,\d+){3}$/.test(state.box)) visit(state.box.split(",").map(Number), true);
  $("#leave").onclick = () => visit();
  if (state.opacity) $("#opacity").value = state.opacity;
  $("#shown").oninput = blend;
  $("#opacity").onchange = ({ target }) => remember({ opacity: target.value });
  $("#grey").onchange = ({ target }) => remember({ grey: target.checked ? "1" : "0" });
  addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
    const box = { h: "#hide", g: "#grey", escape: "#leave" }[key.toLowerCase()];
    if (box && !ctrlKey && !metaKey && target.tagName !== "SELECT") $(box).click();
  });
  showOverlay();
}
