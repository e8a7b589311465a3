// Uploads, and the latest jobs above the list.

import { $, api, el, notify } from "./frame.js";
import { query, share, state } from "./shared.js";

const SHOWN = 5;
const sending = new Set();
let timer;

async function refresh() {
  const jobs = await api(`api/jobs?limit=${SHOWN}`);
  $("#jobs tbody").replaceChildren(...sending, ...jobs.map(row));
  $("#jobs").hidden = !(sending.size + jobs.length);
  if (jobs.some(({ error }) => error?.includes("slide_mpp"))) $("#mpp").hidden = false;
  clearTimeout(timer);
  if (jobs.some(({ status }) => status === "queued" || status === "running")) timer = setTimeout(refresh, 1000);
}

function row({ id, key, model, slide, status, progress, error, prediction }) {
  const outcome = {
    queued: () => "Waiting",
    running: () => el("progress", progress ? { value: progress } : {}),
    failed: () => el("span", { className: "wrong" }, error),
    done: () => [`${prediction.predicted} `, share(prediction.probabilities[prediction.predicted])],
  };
  const remove = () => confirm(`Delete the job for ${slide}?`) && api(`api/jobs/${id}`, { method: "DELETE" }).then(refresh);
  return el("tr", {},
    el("td", {}, status === "done" ? el("a", { href: `slide?${query({ key, model })}` }, slide) : slide),
    el("td", {}, outcome[status]()),
    el("td", {}, el("button", { onclick: remove }, "Delete")));
}

async function upload(file) {
  const most = Number($("#file").dataset.most);
  if (file.size > most * 1e9) return notify(`${file.name} is over the limit of ${most} GB.`);
  const bar = el("progress"), request = new XMLHttpRequest(); // fetch tells nothing of an upload's progress
  const shown = el("tr", {}, el("td", {}, file.name), el("td", { colSpan: 2 }, bar, " Uploading"));
  sending.add(shown);
  await refresh();
  request.open("POST", `api/uploads?${query({ name: file.name, model: state.model, slide_mpp: $("#mpp").value })}`);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
  await new Promise((onloadend) => Object.assign(request, { onloadend }).send(file));
  if (request.status !== 202) notify(`${file.name}: ${request.response?.detail ?? "The upload broke off. Send it again."}`);
  sending.delete(shown);
  await refresh();
}

export function watchJobs() {
  $("#choose").onclick = () => $("#file").click();
  $("#file").onchange = async ({ target }) => {
    const files = [...target.files];
    target.value = "";
    for (const file of files) await upload(file);
  };
  refresh();
}
