// Proposals, one at a time, accepted or rejected by keyboard. For a concept, rejecting is the label "no".

import { $, notify } from "./frame.js";

const [YES, NO] = [0, 1], COMING = 8;

export class Review {
  #queue = [];
  #done = [];
  #shown;

  /** Of the name with `code`; or, with none, of whatever the latest fit is least sure of. */
  constructor(labels, pictures, link, code, onclose) {
    Object.assign(this, { labels, pictures, link, code, onclose });
  }

  async open() {
    await this.#advance();
    $("#review").hidden = this.closed = this.closed || !this.#queue.length;
  }

  close() {
    $("#review").hidden = this.closed = true;
    this.onclose(this);
  }

  accept() {
    this.name(this.#suggested());
  }

  reject() {
    if (this.labels.concept) this.name(NO);
    else this.#decide("rejected", (point) => this.labels.reject(point, this.#suggested()));
  }

  name(code) {
    this.#decide(code === this.#suggested() ? "accepted" : "rejected", (point) => this.labels.label([point], code));
  }

  skip() {
    this.#decide("skipped");
  }

  /** Go back to the last proposal. Gives how it was decided, if there was one. */
  back() {
    const last = this.#done.pop();
    if (last) this.#queue.unshift(last.point), this.#show();
    return last?.outcome;
  }

  #suggested() {
    return this.labels.concept ? YES : (this.code ?? this.labels.fit.codes[this.#queue[0]]);
  }

  #decide(outcome, save) {
    const [point] = this.#queue;
    if (point === undefined || this.#shown !== point) return; // nobody judges a tile that they have not seen
    save?.(point);
    this.#done.push({ point: this.#queue.shift(), outcome });
    this.#advance();
  }

  async #advance() {
    if (!this.#queue.length) {
      $("#views").className = "stale";
      await this.labels.settled();
      const passed = new Set(this.#done.map(({ point }) => point)), unsure = this.code === undefined;
      const asked = { label: this.labels.names[this.code], unsure, skipped: this.#done.filter(({ outcome }) => outcome === "skipped").length };
      const points = await this.labels.ask("proposals", asked).catch((error) => notify(error.message));
      if (!this.#queue.length) this.#queue = points?.filter((point) => !passed.has(point)) ?? [];
      if (points && !this.#queue.length) notify("There is nothing more to propose.");
    }
    if (!this.#queue.length) this.close();
    else if (!this.closed) this.#show();
  }

  async #show() {
    const [point, ...coming] = this.#queue, { labels, pictures } = this, views = labels.concept ? ["around"] : ["tile", "around"];
    $("#views").className = "stale";
    this.#shown = undefined;
    const [own, around] = await Promise.all(views.map((view) => pictures.get(point, view)));
    if (point !== this.#queue[0] || this.closed) return;
    $("#question").textContent = labels.concept ? `Does it show ${labels.concept}?` : `Is this ${labels.names[this.#suggested()]}?`;
    Object.assign($("#proposed"), { src: own.image?.src ?? "data:,", alt: own.problem ?? "The proposal" });
    if (around) $("#around").hidden = !around.image;
    if (around?.image) {
      $("#around img").src = around.image.src;
      ["left", "top", "width", "height"].forEach((side, n) => ($("#around i").style[side] = `${100 * around.tile[n]}%`));
    }
    const { id, href } = this.link(point), count = (outcome) => this.#done.filter((one) => one.outcome === outcome).length;
    Object.assign($("#origin"), { href, textContent: `Open ${id}` });
    $("#tally").textContent = `· ${count("accepted")} yes, ${count("rejected")} no so far`;
    $("#coming").replaceChildren(...coming.slice(0, COMING).map((next) => pictures.element(next, "small")));
    $("#views").className = "";
    this.#shown = point;
    for (const next of coming.slice(0, 2)) views.forEach((view) => pictures.get(next, view));
  }
}
