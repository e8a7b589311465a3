// The map's points, with zoom, hover and lasso. Points are written straight into pixels, which needs no GPU.

const MARGIN = 56, REACH = 14, CELL = 52; // in screen pixels
const GREY = 0x806e5e, SHADE = 0x58; // blue, green, red; and the opacity that each unlabelled point adds

/** "#rrggbb" as an ImageData pixel. */
const pixel = (colour, alpha) => new Int32Array(Uint8Array.of(...colour.match(/\w\w/g).map((part) => parseInt(part, 16)), alpha).buffer)[0];

/** Dots of one size, at `places` (u and v in turn). A colour of 0 darkens the grey beneath it. */
function paint({ width, height, data }, { scale, left, top }, { places, colours }, size) {
  const pixels = new Int32Array(data.buffer), edge = Math.floor(size), offsets = [];
  for (let y = -edge; y <= edge; y++) for (let x = -edge; x <= edge; x++) if (x * x + y * y <= size * size) offsets.push(y * width + x);
  const disc = Int32Array.from(offsets);
  for (let n = 0; n < colours.length; n++) {
    const x = (left + places[2 * n] * scale) | 0, y = (top + places[2 * n + 1] * scale) | 0;
    if (x < edge || y < edge || x >= width - edge || y >= height - edge) continue;
    const at = y * width + x, colour = colours[n];
    if (colour) for (let k = 0; k < disc.length; k++) pixels[at + disc[k]] = colour;
    else for (let k = 0; k < disc.length; k++) pixels[at + disc[k]] = GREY | (Math.min((pixels[at + disc[k]] >>> 24) + SHADE, 200) << 24);
  }
}

export class Scatter {
  selected = [];
  #layers = [];
  #batches = [];
  #view = { zoom: 1, x: 0.5, y: 0.5 };
  #cells = new Map();
  #lasso; #hovered = -1; #frame; #stale; #pictures;

  constructor(below, above, u, v, { onhover, onchoose }) {
    Object.assign(this, { below, above, onhover, onchoose });
    const ends = (values) => values.reduce(([low, high], one) => [Math.min(low, one), Math.max(high, one)], [Infinity, -Infinity]);
    const [[left, right], [bottom, top]] = [ends(u), ends(v)], span = Math.max(right - left, top - bottom) || 1;
    this.size = [(right - left) / span, (top - bottom) / span];
    this.u = Float32Array.from(u, (one) => 0.5 + (one - (left + right) / 2) / span);
    this.v = Float32Array.from(v, (one) => 0.5 - (one - (bottom + top) / 2) / span);
    this.downward = Array.from(this.v.keys()).sort((one, other) => this.v[one] - this.v[other]); // so that pixels are written in order
    for (const canvas of [below, above]) canvas.getContext("2d", { willReadFrequently: true }); // which keeps it off an emulated GPU
    this.show([]);
    new ResizeObserver(() => this.draw()).observe(above);
    this.#listen();
  }

  /** Each layer has `codes`, for each point a position in its `colours` or -1, and an `alpha`. The last to name a point draws it. */
  show(layers) {
    const members = [[], ...layers.map(() => [])];
    for (const point of this.downward) members[1 + layers.findLastIndex(({ codes }) => codes[point] >= 0)].push(point);
    this.#layers = layers;
    this.#batches = [this.#batch(members[0], () => 0, 0.3), ...layers.map(({ codes, colours, alpha }, n) => {
      const values = colours.map((colour) => pixel(colour, alpha));
      return this.#batch(members[n + 1], (point) => values[codes[point]], alpha < 255 ? 0.3 : 0.8);
    })];
    const black = pixel("#111111", 255);
    this.#batches.push(this.#batch(this.selected, () => black, this.selected.length > 1 ? 0.8 : 3));
    this.draw();
  }

  #batch(points, colour, bolder) {
    const places = new Float32Array(2 * points.length), colours = new Int32Array(points.length);
    points.forEach((point, n) => {
      places[2 * n] = this.u[point];
      places[2 * n + 1] = this.v[point];
      colours[n] = colour(point);
    });
    return { places, colours, bolder };
  }

  fit() {
    this.#view = { zoom: 1, x: 0.5, y: 0.5 };
    this.draw();
  }

  /** Cover the map with pictures, or with none uncover it. `pictures(points)` gives those that it has ready. */
  mosaic(pictures) {
    this.#pictures = pictures;
    this.draw(false);
  }

  /** At most once a frame. */
  draw(points = true) {
    this.#stale ||= points;
    this.#frame ??= requestAnimationFrame(() => {
      if (this.#stale) this.#drawPoints();
      this.#frame = this.#stale = undefined;
      this.#drawMarks();
    });
  }

  /** A point is at `left + u * scale`, `top + v * scale`. */
  #placing() {
    const { clientWidth: width, clientHeight: height } = this.above, { zoom, x, y } = this.#view;
    const scale = zoom * Math.max(Math.min((width - 2 * MARGIN) / (this.size[0] || 1), (height - 2.4 * MARGIN) / (this.size[1] || 1)), 50);
    return { width, height, scale, left: width / 2 - x * scale, top: height / 2 - y * scale };
  }

  #drawPoints() {
    const { u, below } = this, place = this.#placing(), density = Math.min(devicePixelRatio, 2);
    const [width, height, scale, left, top] = ["width", "height", "scale", "left", "top"].map((name) => Math.round(place[name] * density));
    if (this.image?.width !== width || this.image.height !== height) {
      for (const canvas of [below, this.above]) Object.assign(canvas, { width, height });
      this.image = new ImageData(width, height);
    }
    this.image.data.fill(0);
    const radius = Math.min(Math.max((0.16 * scale) / Math.sqrt(u.length), 0.9 * density), 5 * density);
    for (const batch of this.#batches) paint(this.image, { scale, left, top }, batch, radius + batch.bolder);
    below.getContext("2d").putImageData(this.image, 0, 0);
  }

  #drawMarks() {
    const pen = this.above.getContext("2d"), { width, scale, left, top } = this.#placing();
    pen.reset();
    pen.scale(this.above.width / width, this.above.width / width);
    if (this.#pictures) this.#drawMosaic(pen);
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: "#111", fillStyle: "#0072b222" });
    pen.beginPath();
    if (this.#lasso) this.#lasso.forEach((corner) => pen.lineTo(...corner));
    else if (this.#hovered >= 0 && !this.#pictures) pen.arc(left + this.u[this.#hovered] * scale, top + this.v[this.#hovered] * scale, 7, 0, 7);
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  #drawMosaic(pen) {
    const { width, height, scale, left, top } = this.#placing(), { across, cells } = this.#grid(), side = scale / across;
    const shown = [...cells].map(([cell, point]) => [left + (cell % (across + 1)) * side, top + Math.floor(cell / (across + 1)) * side, point])
      .filter(([x, y]) => x > -side && y > -side && x < width && y < height);
    const pictures = this.#pictures(shown.map(([, , point]) => point)), selected = new Set(this.selected);
    for (const [n, [x, y, point]] of shown.entries()) {
      if (!pictures[n]) continue;
      const layer = this.#layers.findLast(({ codes }) => codes[point] >= 0), rim = layer?.alpha === 255 || selected.has(point) ? 5 : layer ? 2 : 1;
      pen.fillStyle = selected.has(point) ? "#111" : (layer?.colours[layer.codes[point]] ?? "#fff");
      pen.fillRect(x, y, side, side);
      const { width: wide, height: high } = pictures[n], square = Math.min(wide, high);
      pen.drawImage(pictures[n], (wide - square) / 2, (high - square) / 2, square, square, x + rim, y + rim, side - 2 * rim, side - 2 * rim);
    }
  }

  /** The point nearest the middle of each cell of the mosaic at this zoom. */
  #grid() {
    const across = Math.round(2 ** (Math.floor(2 * Math.log2(this.#placing().scale / CELL)) / 2)) || 1;
    if (!this.#cells.has(across)) {
      const cells = new Map(), off = (point) => Math.abs(((this.u[point] * across) % 1) - 0.5) + Math.abs(((this.v[point] * across) % 1) - 0.5);
      for (let point = 0; point < this.u.length; point++) {
        const cell = Math.floor(this.v[point] * across) * (across + 1) + Math.floor(this.u[point] * across), held = cells.get(cell);
        if (held === undefined || off(point) < off(held)) cells.set(cell, point);
      }
      this.#cells.set(across, cells);
    }
    return { across, cells: this.#cells.get(across) };
  }

  /** The point under the pointer, or -1. */
  #at([x, y]) {
    const { scale, left, top } = this.#placing(), u = (x - left) / scale, v = (y - top) / scale;
    if (this.#pictures) {
      const { across, cells } = this.#grid();
      return u < 0 || u > 1 + 1 / across ? -1 : (cells.get(Math.floor(v * across) * (across + 1) + Math.floor(u * across)) ?? -1);
    }
    const { u: us, v: vs } = this;
    let nearest = -1, least = (REACH / scale) ** 2;
    for (let point = 0; point < us.length; point++) {
      const du = us[point] - u, dv = vs[point] - v, apart = du * du + dv * dv;
      if (apart < least) [nearest, least] = [point, apart];
    }
    return nearest;
  }

  /** The points within an outline, found by filling it. */
  #within(outline) {
    const { width, height, scale, left, top } = this.#placing(), points = [];
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    outline.forEach((corner) => pen.lineTo(...corner));
    pen.fill();
    const { data } = pen.getImageData(0, 0, width, height);
    for (let point = 0; point < this.u.length; point++) {
      const x = Math.floor(left + this.u[point] * scale), y = Math.floor(top + this.v[point] * scale);
      if (x >= 0 && x < width && data[4 * (y * width + x) + 3] > 127) points.push(point);
    }
    return points;
  }

  #hover(point, at) {
    this.#hovered = point;
    this.onhover(point, at);
    this.draw(false);
  }

  #listen() {
    const { above } = this, at = (event) => [event.offsetX, event.offsetY];
    const move = ([x, y], zoom = 1) => {
      const { scale } = this.#placing(), view = this.#view, inside = (value) => Math.min(Math.max(value, 0), 1);
      this.#view = { zoom: view.zoom * zoom, x: inside(view.x + x / scale), y: inside(view.y + y / scale) };
      this.#hover(-1);
      this.draw();
    };
    let held;
    above.oncontextmenu = (event) => event.preventDefault();
    above.onpointerleave = () => this.#hover(-1);
    above.onpointercancel = () => (held = this.#lasso = undefined);
    above.onpointerdown = (event) => {
      above.setPointerCapture(event.pointerId);
      if (event.button || event.shiftKey) held = at(event);
      else this.#lasso = [at(event)];
    };
    above.onpointermove = (event) => {
      if (held) {
        move([held[0] - event.offsetX, held[1] - event.offsetY]);
        held = at(event);
      } else this.#hover(this.#lasso?.push(at(event)) ? -1 : this.#at(at(event)), at(event));
    };
    above.onpointerup = () => {
      const outline = this.#lasso;
      held = this.#lasso = undefined;
      if (!outline) return;
      const clicked = outline.every(([x, y]) => Math.hypot(x - outline[0][0], y - outline[0][1]) < 5);
      this.onchoose(clicked ? [this.#at(outline[0])].filter((point) => point >= 0) : this.#within(outline));
      this.draw(false);
    };
    above.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { zoom } = this.#view, step = event.deltaY * (event.ctrlKey ? 0.01 : 0.002); // a pinch comes with Ctrl
      const by = Math.min(Math.max(zoom * Math.exp(-step), 0.7), 500) / zoom;
      move([(event.offsetX - above.clientWidth / 2) * (1 - 1 / by), (event.offsetY - above.clientHeight / 2) * (1 - 1 / by)], by);
    }, { passive: false });
  }
}
