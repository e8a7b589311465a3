// One concept's labels. An edit shows at once, is sent in its turn, and counts as saved when the server says so.

import { api, notify } from "./frame.js";
import { pause, query } from "./shared.js";

const author = (localStorage["cpath-race author"] ??= crypto.getRandomValues(new Uint32Array(3)).join("-"));
const plain = (name) => name.normalize().trim().replace(/\s+/g, " ");

export class Labels extends EventTarget {
  /** Only ever added to, so that a name keeps its colour and its key while the page is open. */
  names = [];
  elsewhere = [];
  unsaved = 0;
  #turns = Promise.resolve();
  #edits = 0;

  constructor(root, stamp, concept, count) {
    super();
    Object.assign(this, { root, stamp, concept, codes: new Int16Array(count).fill(-1) });
  }

  ask(what, values = {}, body) {
    return api(`${this.root}/${what}?${query({ stamp: this.stamp, concept: this.concept, ...values })}`, { body });
  }

  /** A name's position, in any case. A new name is added. */
  code(name) {
    const known = this.names.findIndex((other) => other.toLowerCase() === plain(name).toLowerCase());
    return known < 0 ? this.names.push(plain(name)) - 1 : known;
  }

  /** A `code` of -1 clears. */
  label(points, code) {
    for (const point of points) this.codes[point] = code;
    return this.#save({ points, label: this.names[code] ?? "" });
  }

  reject(point, code) {
    return this.#save({ points: [point], label: this.names[code], rejected: true });
  }

  /** Gives how many tiles the edit had. It is not sent again if unanswered, which could undo two. */
  undo() {
    return this.#inTurn(async () => (await this.ask("undo", {}, { author })).undone);
  }

  /** When all that has been entered so far is on the server. */
  settled() {
    return this.#turns;
  }

  /** Take in other people's edits, and the latest fit. */
  async refresh() {
    const edits = this.#edits, status = await this.ask("status"), before = JSON.stringify(this.status);
    const fit = status.fitted !== null && status.fitted !== this.fit?.revision && (await this.ask("fit"));
    const held = !this.unsaved && status.revision !== this.revision && (await this.ask("labels"));
    if (held && !this.unsaved && edits === this.#edits && !(held.revision < this.revision)) {
      const codes = held.names.map((name) => this.code(name));
      held.labels.forEach((code, point) => (this.codes[point] = codes[code] ?? -1));
      this.elsewhere = [];
      codes.forEach((code, n) => (this.elsewhere[code] = held.elsewhere[n]));
      this.revision = held.revision;
    }
    if (fit) {
      const codes = fit.names.map((name) => this.code(name));
      this.fit = { ...fit, codes: Int16Array.from(fit.predicted, (code) => codes[code]) };
    }
    this.status = status;
    if (fit) this.dispatchEvent(new Event("fit"));
    if (held || fit || JSON.stringify(status) !== before) this.#changed();
  }

  #save(edit) {
    return this.#inTurn(async () => {
      for (;;) {
        try {
          const { revision } = await this.ask("labels", {}, { author, ...edit });
          if (revision === this.revision + 1) this.revision = revision; // or else somebody else has been busy
          this.trouble = undefined;
          return;
        } catch (error) {
          if (error.status < 502) throw error;
          this.trouble = error.message;
          this.#changed();
          await pause(2);
        }
      }
    });
  }

  #inTurn(work) {
    this.#edits++;
    this.unsaved++;
    this.#changed();
    return (this.#turns = this.#turns.then(work).catch((error) => {
      this.revision = this.trouble = undefined; // so that the next refresh puts back what the server has
      notify(`That was not saved. ${error.message}`);
    }).finally(() => {
      this.unsaved--;
      this.#changed();
    }));
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
