// The searchable list of slides.

import { $, api, el, notify } from "./frame.js";
import { watchJobs } from "./jobs.js";
import { differs, offerModels, query, remember, share, state } from "./shared.js";

const PAGE = 50, MOST_COLUMNS = 4, MOST_CLASSES = 4;
const SIDES = { train: "training", val: "held out", test: "test" };

const models = await offerModels(({ target }) => show({ model: target.value, sort: "" }));
let loading;

async function show(changes) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  remember({ offset: "", ...changes });
  const { search, sort } = state, offset = Number(state.offset);
  const model = models.find((one) => one.model === state.model) ?? models[0];
  const asked = { model: model?.model, search, sort };
  const { total, slides } = await api(`api/slides?${query({ ...asked, offset, limit: PAGE })}`, { signal });
  notify();

  const names = [...new Set(slides.flatMap(({ columns }) => Object.keys(columns)))];
  const others = names.filter((name) => name !== model?.label).slice(0, MOST_COLUMNS);
  const columns = [column("slide", "Slide", (slide) => el("a", { href: slide.link, title: slide.slide }, slide.slide))];
  if (model) columns.push(...judged(model, names.includes(model.label)));
  columns.push(...others.map((name) => column(name, name, (slide) => slide.columns[name] ?? "")));

  const row = (slide) =>
    el("tr", { onclick: ({ target }) => target.closest("a") || location.assign(slide.link) },
      columns.map(({ cell }) => el("td", {}, cell(slide))));
  slides.forEach((slide, at) => (slide.link = `slide?${query({ key: slide.key, ...asked, at: offset + at })}`));
  const rows = slides.map(row);
  $("#slides thead").replaceChildren(el("tr", {}, columns.map(heading)));
  $("#slides tbody").replaceChildren(...rows);
  $("#count").textContent = total
    ? `${(offset + 1).toLocaleString()}–${(offset + slides.length).toLocaleString()} of ${total.toLocaleString()}`
    : search ? "No slide matches." : "No slides are listed. Name some with --slides or --store.";
  for (const [button, to] of [["#earlier", offset - PAGE], ["#later", offset + PAGE]]) {
    Object.assign($(button), { hidden: total <= PAGE, disabled: to < 0 || to >= total, onclick: () => show({ offset: to }) });
  }

  // Slides that were not scored when the model was trained are scored now, one at a time.
  for (const [at, slide] of slides.entries()) {
    if (!model || slide.prediction || slide.split === "train" || signal.aborted) continue;
    const path = `api/slides/${encodeURIComponent(slide.key)}/prediction?${query({ model: model.model })}`;
    slide.prediction = await api(path, { signal }).catch(() => null);
    if (slide.prediction) rows[at].replaceChildren(...row(slide).children);
  }
}

const column = (name, title, cell) => ({ name, title, cell });

function judged({ label, classes }, labelled) {
  const predicted = ({ prediction, columns }) => {
    const wrong = prediction && columns[label] && differs(columns[label], prediction.predicted);
    return wrong ? el("span", { className: "wrong", title: "Not its label" }, `${prediction.predicted} ✗`) : prediction?.predicted;
  };
  const probability = (name) => ({ prediction }) => prediction && share(prediction.probabilities[name ?? prediction.predicted]);
  return [
    ...(labelled ? [column(label, label, ({ columns }) => columns[label])] : []),
    column("predicted", "Predicted", predicted),
    ...(classes.length > MOST_CLASSES
      ? [column(null, "Probability", probability())]
      : classes.map((name) => column(`p_${name}`, `p(${name})`, probability(name)))),
    column("split", "Split", ({ split }) => SIDES[split] ?? split),
  ];
}

function heading({ name, title }) {
  const ariaSort = state.sort === name ? "ascending" : state.sort === `-${name}` ? "descending" : null;
  const [first, second] = name?.startsWith("p_") ? [`-${name}`, name] : [name, `-${name}`];
  const onclick = () => show({ sort: state.sort === first ? second : first });
  return el("th", { ariaSort }, name ? el("button", { onclick }, title) : title);
}

let typing;
$("#search").value = state.search ?? "";
$("#search").oninput = ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => show({ search: target.value }), 150);
};
$("#models").hidden = models.length < 2;
watchJobs();
show({ offset: state.offset ?? "" });
