// The page on which tiles are given phenotypes, or images a concept.

import { $, api, el, notify } from "./frame.js";
import { Labels } from "./labels.js";
import { Pictures } from "./pictures.js";
import { Review } from "./review.js";
import { Scatter } from "./scatter.js";
import { pause, query, remember, state } from "./shared.js";

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c510a", "#b2b200", "#e7298a", "#00474f", "#7fc97f"];
const CLEAR = -1, GALLERY = 12;

const { analysis, noun } = $("main").dataset, root = `maps/${analysis}`, map = await api(root);
const pictures = new Pictures(root, map.stamp), everyConcept = new Map();
const colour = (code) => COLOURS[code % COLOURS.length], percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, word = noun) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
const pressed = (selector) => $(selector).ariaPressed === "true";
let labels, brush, review, hovered, last = "";

const scatter = new Scatter($("#points"), $("#marks"), map.u, map.v, { onhover: hover, onchoose: choose });

function link(point) {
  const [id, key] = map.slides[map.slide[point]];
  return { id, href: `slide?${query({ key, box: map.boxes?.slice(4 * point, 4 * point + 4).join() })}` };
}

function hover(point, at) {
  const box = $("#hover"), image = $("#hover img"), fetching = image.className === "stale";
  box.hidden = point < 0;
  if (point < 0) return;
  const [x, y] = [at[0] + 260 > $("#map").clientWidth ? at[0] - 252 : at[0] + 20, Math.min(at[1] + 20, $("#map").clientHeight - 300)];
  box.style.translate = `${x}px ${y}px`;
  if (point === hovered) return;
  [hovered, image.className] = [point, "stale"];
  if (!fetching) showHovered();
}

/** One request at a time, and then for wherever the pointer has got to. */
async function showHovered() {
  const point = hovered, { image, problem } = await pictures.get(point, "tile");
  const own = labels?.names[labels.codes[point]], learnt = labels?.names[labels.fit?.codes[point]];
  $("#hover img").src = image?.src ?? "data:,";
  $("#hover figcaption").textContent = [link(point).id, problem ?? own ?? (learnt ? `Perhaps ${learnt}` : "No label")].join("\n");
  if (point === hovered) $("#hover img").className = "";
  else showHovered();
}

function choose(points) {
  if (brush === undefined || !points.length) select(points);
  else apply(points, brush);
}

function select(points, title = `${counted(points.length)} selected`) {
  scatter.selected = points;
  showGallery(points, title);
  render();
}

function apply(points, code) {
  last = code === CLEAR ? `Cleared ${counted(points.length)}` : `${counted(points.length)}: ${labels.names[code]}`;
  [scatter.selected, hovered] = [[]];
  showGallery(points, last);
  labels.label(points, code);
}

function showGallery(points, title) {
  const count = Math.min(points.length, GALLERY), some = Array.from({ length: count }, (_, n) => points[Math.floor(((n + 0.5) * points.length) / count)]);
  $("#chosen").hidden = !count;
  $("#chosen h2").textContent = title;
  $("#gallery").replaceChildren(...some.map((point) =>
    el("a", { href: link(point).href, target: "_blank", title: `Open ${link(point).id}` }, pictures.element(point, "tile"))));
}

/** A name was clicked or its key pressed: it goes to the proposal, or the selection, or else the pointer. */
function pick(code) {
  if (code >= labels.names.length) return;
  if (review) code === CLEAR || review.name(code);
  else if (scatter.selected.length) apply(scatter.selected, code);
  else brush = brush === code ? undefined : code;
  if (code !== CLEAR) labels.latest = code;
  render();
}

async function undo() {
  if (review?.back() === "skipped") return;
  const undone = await labels.undo();
  last = undone ? `Undid ${counted(undone)}` : "Nothing to undo";
  hovered = undefined;
  select([]);
  await labels.refresh();
}

async function propose(unsure) {
  const code = labels.concept ? 0 : (labels.latest ?? 0);
  if (!labels.names.length) return notify("Add a phenotype, and label a tile with it. Then similar tiles can be proposed.");
  if (unsure && !labels.fit) return notify("Nothing has been learnt yet. Refit first.");
  review?.close();
  notify();
  last = "";
  select([]);
  await (review = new Review(labels, pictures, link, unsure ? undefined : code, (closed) => review === closed && (review = undefined))).open();
}

async function refit() {
  const own = labels;
  await own.settled();
  await own.ask("fit", {}, {});
  notify();
  do await own.refresh();
  while (own.status.doing && !(await pause(0.3)));
}

function toggle(selector, on = !pressed(selector)) {
  $(selector).ariaPressed = on && !$(selector).disabled;
  scatter.mosaic(pressed("#mosaic") && ((points) => pictures.ready(points, () => scatter.draw(false))));
  render();
}

function render() {
  $("#work").hidden = !labels;
  if (!labels) return ($("#mode").textContent = "Add a concept to begin.");
  const { names, codes, fit } = labels, colours = names.map((_, code) => colour(code)), counts = names.map(() => 0);
  for (const code of codes) if (code >= 0) counts[code]++;
  scatter.show([...(fit && pressed("#learnt") ? [{ codes: fit.codes, colours, alpha: 100 }] : []), { codes, colours, alpha: 255 }]);
  renderNames(counts);
  renderFit();
  $("#mode").textContent = scatter.selected.length ? `Choose ${map.boxes ? "or add a phenotype" : "yes or no"} for the ${counted(scatter.selected.length)}, or press Esc.`
    : brush === undefined ? `Each point is ${map.boxes ? "a tile" : "an image"}. Hover to see it. Click it, or draw around several, to label them.`
    : `What you click or draw around ${brush === CLEAR ? "is cleared" : `is labelled ${names[brush]}`}. Esc stops.`;
  $("#saved").textContent = labels.trouble ? `Not saved yet; trying again. ${labels.trouble}` : labels.unsaved ? "Saving…" : `${last && `${last}. `}All saved.`;
  $("#saved").style.color = labels.trouble ? "var(--bad)" : "";
  $("#like").textContent = labels.concept ? `More with ${labels.concept}` : `More like ${names[labels.latest ?? 0] ?? "these"}`;
}

function renderNames(counts) {
  const { names, codes, elsewhere, fit } = labels, drawn = JSON.stringify([labels.concept, names, counts, elsewhere, fit?.revision, brush]);
  if (drawn === $("#names").dataset.drawn) return; // or a button could be replaced in mid-click
  $("#names").dataset.drawn = drawn;
  const button = (code, text, key) => el("button", { className: "name", ariaPressed: brush === code, title: text, onclick: () => pick(code) },
    el("span", { className: "swatch", style: code === CLEAR ? "border: 1px solid #9aa5b1" : `background: ${colour(code)}` }),
    el("span", { className: "text" }, text), key < 10 && el("kbd", {}, key));
  const rows = names.map((name, code) => {
    const recall = fit?.checks.find((row) => row.class_name?.toLowerCase() === name.toLowerCase()), more = elsewhere[code];
    const onclick = () => select([...codes.keys()].filter((point) => codes[point] === code));
    return el("div", { className: "row" }, button(code, name, code + 1),
      el("button", { className: "count", onclick, title: `Select those on the map${more ? `. ${more} more are not on it` : ""}` }, counts[code].toLocaleString("en"), more ? ` + ${more}` : ""),
      fit?.checks.length > 0 && el("span", { className: "quiet recall", title: "Found on other patients" }, recall ? percent(recall.estimate) : ""));
  });
  const heads = el("div", { className: "row quiet heads" }, "labelled", fit?.checks.length > 0 && el("span", { className: "recall" }, "recall"));
  $("#names").replaceChildren(names.length ? heads : "", ...rows, names.length ? el("div", { className: "row" }, button(CLEAR, "No label", 0)) : "");
}

function renderFit() {
  const { fit, status = {} } = labels, find = (metric) => fit.checks.find((row) => row.metric === metric);
  const quiet = (text) => el("span", { className: "quiet" }, text), accuracy = fit && find("accuracy"), auc = fit && find("auc");
  const [lead, shown] = auc ? [auc, (value) => value.toFixed(2)] : [accuracy, percent];
  $("#refit").disabled = Boolean(status.doing);
  $("#unsure").disabled = $("#learnt").disabled = !fit;
  $("#accuracy").replaceChildren(...(
    status.doing ? [`${status.doing}…`]
    : status.problem ? [status.problem]
    : !fit ? [quiet("Refit names the rest, and checks itself on patients that it did not learn from.")]
    : !accuracy ? [`Not checked yet: label ${noun}s of a second patient.`]
    : [el("strong", {}, auc ? `AUC ${shown(auc.estimate)}` : `${shown(lead.estimate)} right`), lead.low < lead.high ? ` (${shown(lead.low)} to ${shown(lead.high)})` : "", ", held out",
      quiet(`${auc ? `${percent(accuracy.estimate)} right on` : "On"} ${counted(accuracy.tiles)} of ${counted(accuracy.patients, "patient")}; guessing gives ${
        percent(find("chance_accuracy").estimate)}. Labels from a lasso are easy ones: expect less on the rest.`),
      quiet(fit.revision < labels.revision ? "Labels have changed since." : "")]));
}

async function open(concept) {
  const opened = everyConcept.get(concept) ?? new Labels(root, map.stamp, concept, map.u.length);
  await opened.refresh();
  if (!everyConcept.has(concept)) {
    opened.addEventListener("change", render);
    opened.addEventListener("fit", () => ($("#learnt").ariaPressed = true));
  }
  review?.close();
  everyConcept.set(concept, (labels = opened));
  [brush, hovered, last] = [undefined, undefined, ""];
  if (concept) {
    map.concepts = [...new Set([...map.concepts, concept])];
    $("#concept").replaceChildren(...map.concepts.map((name) => new Option(name, name, false, name === concept)));
    remember({ concept });
  }
  if ($("#concept")) $("#concept").hidden = false;
  render();
}

$("#add").onsubmit = async (event) => {
  event.preventDefault();
  const name = await api(`${root}/name?${query({ name: $("#name").value })}`);
  notify();
  $("#add").reset();
  document.activeElement.blur();
  if (!map.boxes) return open(name);
  brush = undefined;
  pick(labels.code(name));
};
$("#concept")?.addEventListener("change", ({ target }) => open(target.value, target.blur()));

const ACTIONS = [
  ["#undo", "z", undo], ["#refit", "r", refit], ["#similar", "p", () => propose(false)], ["#unsure", "u", () => propose(true)],
  ["#mosaic", "t", () => toggle("#mosaic")], ["#learnt", "l", () => toggle("#learnt")], ["#whole", "f", () => scatter.fit()],
  ["#accept", "y", () => review?.accept()], ["#reject", "n", () => review?.reject()], ["#skip", "s", () => review?.skip()],
  ["#close", "escape", () => (review ? review.close() : select([], (brush = undefined)))],
];
for (const [selector, , action] of ACTIONS) $(selector).onclick = action;
addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase(), digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const foreign = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
  if (!labels || foreign || event.repeat || event.target.matches("input, select")) return;
  if (digit) pick(digit - 1);
  else ACTIONS.find(([, own]) => own === key)?.[2]();
});
addEventListener("beforeunload", (event) => [...everyConcept.values()].some((one) => one.unsaved) && event.preventDefault());

$("#extent").textContent = `${counted(map.u.length)}${map.boxes ? ` of ${counted(map.slides.length, "slide")}` : ""}, by ${map.layout}.`;
if (map.concepts.length) await open(map.concepts.includes(state.concept) ? state.concept : map.concepts[0]);
else render(($("#concept").hidden = true));
for (;;) {
  await pause(2);
  if (!document.hidden) await labels?.refresh().catch((error) => error.status && notify(error.message));
}
