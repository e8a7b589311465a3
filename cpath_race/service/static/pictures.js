// Pictures of a map's points. The latest few are kept, since the server lets no browser store them.

import { el, request } from "./frame.js";

const KEPT = 1200, AT_ONCE = 3;

export class Pictures {
  #asked = new Map();
  #waiting = [];
  #busy = 0;

  constructor(root, stamp) {
    Object.assign(this, { root, stamp });
  }

  /** A promise of `{image, tile}`, or of `{problem}`. `tile` is where the tile lies in its surroundings. */
  get(point, view) {
    const name = `${point}/${view}`, asked = this.#asked.get(name) ?? this.#fetch(name);
    this.#asked.delete(name);
    this.#asked.set(name, asked);
    if (this.#asked.size > KEPT) {
      const [[oldest, dropped]] = this.#asked;
      this.#asked.delete(oldest);
      dropped.then(({ image }) => image && URL.revokeObjectURL(image.src));
    }
    return asked;
  }

  /** An element that shows the picture when it comes. */
  element(point, view) {
    const element = el("img");
    this.get(point, view).then(({ image, problem }) => Object.assign(element, image ? { src: image.src } : { alt: "No picture", title: problem }));
    return element;
  }

  /** The small pictures that are here. The rest come a few at a time, so that hovering and saving never wait. */
  ready(points, onready) {
    this.#waiting = points.filter((point) => !this.#asked.has(`${point}/small`));
    for (let free = AT_ONCE - this.#busy; free > 0; free--) this.#drain(onready);
    return points.map((point) => this.#asked.get(`${point}/small`)?.image);
  }

  async #drain(onready) {
    this.#busy++;
    while (this.#waiting.length) await this.get(this.#waiting.shift(), "small").then(onready);
    this.#busy--;
  }

  #fetch(name) {
    const asked = request(`${this.root}/${name}.jpg?stamp=${this.stamp}`).then(async (response) => {
      const image = el("img", { src: URL.createObjectURL(await response.blob()) });
      await image.decode();
      return { image: (asked.image = image), tile: response.headers.get("X-Tile")?.split(",") };
    }).catch((error) => {
      setTimeout(() => this.#asked.delete(name), 10_000);
      return { problem: error.message };
    });
    return asked;
  }
}
