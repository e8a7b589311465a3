// The reader study. The server holds the order, the answers and the place reached; this page only shows them.

import { $, api, el, notify } from "./frame.js";
import { Stage } from "./stage.js";

const KEPT = "cpath-race reader", quiz = await api("quiz/about");
const share = ({ correct, asked }) => `${correct} of ${asked} (${Math.round((100 * correct) / (asked || 1))}%)`;
const images = (count) => `${count} image${count === 1 ? "" : "s"}`;
let reader, stage;

function show(id) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== id;
}

/** Go to where the server says that the reader is. */
function resume(progress) {
  reader = progress;
  localStorage[KEPT] = reader.code;
  notify();
  for (const line of document.querySelectorAll(".you")) {
    const leave = el("a", { href: "quiz", onclick: forget }, "Let someone else take the quiz");
    line.replaceChildren(`You are ${reader.name}. To go on at another computer, note your code: `, el("code", {}, reader.code), ". ", leave, ".");
  }
  const { question, scores } = reader;
  if (!question) return scores.length ? result() : tutorial();
  if (question.practice || question.place > 1 || !question.practised.asked) return ask();
  $("#practised").textContent = `Practice is over: you got ${share(question.practised)}`;
  $("#ahead").textContent = `The test has ${images(question.of)} of other patients. You will see your score at the end, and no answers.`;
  show("interval");
  $("#begin").focus();
}

function forget(event) {
  if (confirm(`This browser will forget you. To come back, you will need the code ${reader.code}.`)) localStorage.removeItem(KEPT);
  else event.preventDefault();
}

function welcome() {
  const choices = new Intl.ListFormat("en", { type: "disjunction" }).format(quiz.classes);
  $("#title").textContent = `Can you tell ${quiz.label} from an image?`;
  $("#plan").textContent = `For each image you choose ${choices}. After a short tutorial, you ${
    quiz.practice ? `practise on ${images(quiz.practice)} with the answers shown, then ` : ""}take a test of ${quiz.test}. You can stop and go on later.`;
  $("#expert + span").textContent = quiz.expert;
  $("#public").hidden = !quiz.leaderboard;
  if ($("#share")) Object.assign($("#share input"), { value: $("#share a").href, onfocus: ({ target }) => target.select() });
  show("welcome");
  $("#reader").focus();
}

function tutorial() {
  const example = (number) => `quiz/examples/${number}/picture.jpg`, under = Boolean(reader.question);
  const examples = (name) => [...quiz.examples.keys()].filter((number) => quiz.examples[number] === name)
    .map((number) => el("a", { href: example(number), target: "_blank", title: "Open it larger" }, el("img", { src: example(number), alt: `An example of ${name}` })));
  const text = quiz.tutorial.length ? quiz.tutorial : ["Look for anything that sets the groups apart. Each is equally common in the quiz."];
  $("#lesson").replaceChildren(
    ...text.map((paragraph) => el("p", {}, paragraph)),
    ...Array.from({ length: quiz.figures }, (_, number) => el("img", { src: `quiz/figures/${number}`, alt: `Figure ${number + 1}` })),
    ...(quiz.examples.length ? quiz.classes : []).flatMap((name) => [el("h2", {}, `Examples of ${name}`), el("div", { className: "examples" }, examples(name))]),
  );
  $("#return").hidden = !under;
  $("#practise").hidden = under || !quiz.practice;
  $("#test").hidden = under || (quiz.practice && !reader.scores.length); // everybody's first test follows the same practice
  if (!quiz.practice) $("#test").textContent = "Start the test";
  show("tutorial");
}

async function ask() {
  const { number, practice, place, of } = reader.question, address = `quiz/${reader.code}/${number}`;
  $("#place").textContent = `${practice ? "Practice" : "Test"}: ${place} of ${of}`;
  Object.assign($("progress"), { max: of, value: place - 1 });
  $("#rule").textContent = practice ? "This does not count. You are told after each image." : "Your first answer stands. The score comes at the end.";
  $("#asked").textContent = `Which ${quiz.label}?`;
  $("#choices").replaceChildren(...quiz.classes.map((name, n) =>
    el("button", { value: name, disabled: true, onclick: () => answer(name) }, name, n < 9 && el("kbd", {}, n + 1))));
  $("#feedback").textContent = "";
  $("#next").hidden = $("#pass").hidden = $("#scale").hidden = true;
  show("asking");
  stage?.viewer.destroy();
  stage = undefined;
  const fail = () => {
    $("#feedback").textContent = "This image cannot be shown. It will not count.";
    $("#pass").hidden = false;
  };
  const facts = await api(`${address}/facts`).catch((error) => (error.status ? fail() : notify(`${error.message} Reload the page to go on.`)));
  if (!facts) return;
  stage = new Stage({ ...facts, picture: `${address}/picture.jpg`, tiles: facts.deep && ((level, column, row) => `${address}/tiles/${level}/${column}_${row}.jpg`) });
  stage.viewer.addOnceHandler("open-failed", fail);
  stage.viewer.addOnceHandler("tile-load-failed", fail);
  stage.viewer.addOnceHandler("tile-loaded", () => allow(true)); // nobody answers for an image that they have not seen
}

function allow(allowed) {
  for (const button of $("#choices").children) button.disabled = !allowed;
}

async function answer(given) {
  allow(false);
  const progress = await api(`quiz/${reader.code}/${reader.question.number}/answer`, { body: { answer: given } }).catch((error) => {
    allow(Boolean(given));
    throw new Error(`That answer was not saved. ${error.message}`);
  });
  const { truth, answer: held } = progress.feedback;
  if (!truth || !held) return resume(progress);
  for (const button of $("#choices").children) button.className = button.value === truth ? "true" : button.value === held ? "false" : "";
  $("#feedback").textContent = held === truth ? `Right: it is ${truth}.` : `No: it is ${truth}.`;
  Object.assign($("#next"), { hidden: false, onclick: () => resume(progress) }).focus();
}

/** The chance that guessing gets at least so many right. */
function luck({ correct, asked }) {
  const p = 1 / quiz.classes.length;
  let below = 0;
  for (let right = 0, log = asked * Math.log(1 - p); right < correct; right++) {
    below += Math.exp(log);
    log += Math.log(((asked - right) / (right + 1)) * (p / (1 - p)));
  }
  return 1 - below;
}

function result() {
  const { scores, leaders } = reader, latest = scores.at(-1), lucky = Math.round(100 * luck(latest));
  $("#score").textContent = `You got ${share(latest)}`;
  $("#luck").textContent = `Guessing gets about ${Math.round(latest.asked / quiz.classes.length)}. Of 100 people who only guessed, ${
    lucky ? `about ${lucky}` : "fewer than one"} would do at least as well as you.`;
  $("#earlier").textContent = scores.length > 1 ? `Your tests in order: ${scores.map(share).join(", ")}.` : "";
  $("#leaders").hidden = !leaders;
  $("#leaders h2").textContent = `Leaderboard: the first test of ${leaders?.readers} reader${leaders?.readers === 1 ? "" : "s"}`;
  $("#leaders tbody").replaceChildren(...(leaders?.rows ?? []).map((row) => el("tr", { className: row.you ? "mine" : "" },
    el("td", {}, row.rank), el("td", {}, el("bdi", {}, row.name), el("span", { className: "quiet" }, row.expert ? " expert" : "")), el("td", {}, share(row)))));
  show("result");
}

const begin = async (practice) => resume(await api(`quiz/${reader.code}/attempts`, { body: { practice } }));
const known = (code) => api(`quiz/${encodeURIComponent(code.trim())}/progress`);

$("#join").onsubmit = async (event) => {
  event.preventDefault();
  resume(await api("quiz/readers", { body: { name: $("#reader").value, expert: $("#expert").checked } }));
};
$("#resume").onsubmit = async (event) => {
  event.preventDefault();
  resume(await known($("#code").value));
};
$("#practise").onclick = () => begin(true);
$("#test").onclick = () => begin(false);
$("#begin").onclick = ask;
$("#pass").onclick = () => answer("");
$("#retry").onclick = tutorial;
$("#return").onclick = () => show("asking");
$("#again").onclick = (event) => {
  event.preventDefault();
  tutorial();
};
addEventListener("keydown", (event) => {
  if ($("#asking").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const digit = /^(?:Digit|Numpad)([1-9])$/.exec(event.code)?.[1];
  if (digit) $("#choices").children[digit - 1]?.click();
  else if (event.key === " " && !$("#next").hidden) {
    event.preventDefault();
    $("#next").click();
  }
}, true);

const kept = localStorage[KEPT] && (await known(localStorage[KEPT]).catch(() => {}));
if (kept) resume(kept);
else welcome();
