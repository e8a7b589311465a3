// The slide in OpenSeadragon, with its overlay, scale bar and magnifications. Boxes are in level-0 pixels.

import { $, el, notify } from "./frame.js";

const TILE = 256;
const POWERS = [2, 5, 10, 20, 40]; // 10× is 1 µm a pixel, as scanners name it

export class Stage {
  #turn = 0;

  /** `picture` is the address of the whole image, where it has no `tiles`. */
  constructor({ size: [width, height], mpp, tiles, picture }) {
    Object.assign(this, { width, height, mpp });
    this.viewer = OpenSeadragon({
      element: $("#view"),
      drawer: "canvas",
      tileSources: tiles ? this.#pyramid(tiles) : { type: "image", url: picture, buildPyramid: false },
      showNavigationControl: false,
      showNavigator: Boolean(tiles),
      navigatorPosition: "BOTTOM_RIGHT",
      navigatorAutoFade: false,
      navigatorBackground: "#fff",
      navigatorOpacity: 1,
      animationTime: 0.4,
      maxZoomPixelRatio: tiles ? 4 : 8,
      minZoomImageRatio: 0.7,
      zoomPerScroll: 1.35,
      maxImageCacheCount: 600,
      imageLoaderLimit: 8, // so that tiles which have left the view are never asked for
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    });
    this.opened = new Promise((resolve) => this.viewer.addOnceHandler("open", resolve)).then(() => this.#addGreying());
    this.viewer.addHandler("viewport-change", () => this.#measure());
    this.viewer.addHandler("tile-load-failed", () => notify("Part of the slide could not be loaded. Reload the page to learn why."));
    this.viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction = event.originalEvent.key === "f")); // a mirror image misleads
    for (const event of ["animation-start", "animation-finish", "update-viewport"]) this.viewer.addHandler(event, () => this.#tellBusy());
    this.viewer.world.addHandler("add-item", ({ item }) => item.addHandler("fully-loaded-change", () => this.#tellBusy()));
    this.#offerZooms();
  }

  /** `address(level, column, row)` names each tile. With none, the overlay goes. */
  overlay(address) {
    const turn = ++this.#turn, { world } = this.viewer;
    if (this.layer) world.removeItem(this.layer);
    this.layer = null;
    if (!address) return;
    this.viewer.addTiledImage({
      tileSource: { ...this.#pyramid(address), hasTransparency: () => true },
      opacity: this.opacity,
      success: ({ item }) => {
        if (turn !== this.#turn) return world.removeItem(item);
        (this.layer = item).setOpacity(this.opacity);
        this.#bare();
      },
    });
  }

  blend(opacity, grey) {
    this.opacity = opacity;
    this.layer?.setOpacity(opacity);
    this.greying?.setOpacity(Number(grey));
  }

  /** Go to a box, with its surroundings, outline it, and keep the overlay off it. */
  visit([x, y, width, height], immediately) {
    const box = new OpenSeadragon.Rect(x, y, width, height).times(1 / this.width);
    const room = $("#view").clientHeight / 2 / this.width; // no closer than two screen pixels to one
    const side = Math.max(3 * box.width, 3 * box.height, room), { x: across, y: down } = box.getCenter();
    this.viewer.viewport.fitBounds(new OpenSeadragon.Rect(across - side / 2, down - side / 2, side, side), immediately);
    this.viewer.clearOverlays();
    this.viewer.addOverlay(el("div", { className: "outline" }), box);
    this.visited = box;
    this.#bare();
  }

  leave() {
    this.viewer.clearOverlays();
    this.visited = null;
    this.#bare();
  }

  /** The second polygon runs the other way round, which makes it a hole. */
  #bare() {
    const corners = (box) => [box.getTopLeft(), box.getTopRight(), box.getBottomRight(), box.getBottomLeft()];
    for (const item of [this.layer, this.greying].filter(Boolean)) {
      if (!this.visited) item.resetCroppingPolygons();
      else {
        const [whole, hole] = [item.getBounds(), this.visited].map((box) => corners(item.viewportToImageRectangle(box)));
        item.setCroppingPolygons([whole, hole.reverse()]);
      }
    }
  }

  /** A plain layer between the slide and the overlay, which takes the colour out of what is under it. */
  #addGreying() {
    const plain = el("canvas", { width: 256, height: Math.ceil((256 * this.height) / this.width) });
    plain.getContext("2d").fillRect(0, 0, plain.width, plain.height);
    return new Promise((resolve) =>
      this.viewer.addSimpleImage({
        url: plain.toDataURL(),
        opacity: 0,
        compositeOperation: "saturation",
        clip: new OpenSeadragon.Rect(0, 0, 256, (256 * this.height) / this.width),
        success: ({ item }) => resolve((this.greying = item)),
      }));
  }

  /** Until its tiles arrive, a blurred picture could be taken for the real one. */
  #tellBusy() {
    const shown = [this.viewer.world.getItemAt(0), this.layer].filter((item) => item?.getOpacity());
    $("#view").ariaBusy = this.viewer.isAnimating() || !shown.length || shown.some((item) => !item.getFullyLoaded());
  }

  #pyramid(getTileUrl) {
    return { width: this.width, height: this.height, tileSize: TILE, tileOverlap: 0, minLevel: Math.min(8, Math.ceil(Math.log2(this.width))), getTileUrl };
  }

  #offerZooms() {
    const { viewport } = this.viewer;
    const zoom = (pixels) => viewport.zoomTo((pixels * this.width) / $("#view").clientWidth);
    const button = (text, onclick) => el("button", { onclick }, text);
    const powers = this.mpp ? POWERS.filter((power) => power * this.mpp < 25) : [];
    $("#zooms").replaceChildren(
      button("Fit", () => viewport.goHome()),
      ...powers.map((power) => button(`${power}×`, () => zoom((power * this.mpp) / 10))),
      ...(this.mpp ? [] : [button("1:1", () => zoom(1))]),
      button("Turn", () => viewport.setRotation(viewport.getRotation() + 90)),
    );
  }

  #measure() {
    if (!this.mpp) return;
    const pixelsAMicron = (this.viewer.viewport.getZoom(true) * $("#view").clientWidth) / this.width / this.mpp;
    const most = 180 / pixelsAMicron, decade = 10 ** Math.floor(Math.log10(most));
    const microns = decade * [5, 2, 1].find((step) => step * decade <= most);
    $("#scale").hidden = false;
    $("#scale span").textContent = microns >= 1000 ? `${microns / 1000} mm` : `${microns} µm`;
    $("#scale i").style.width = `${microns * pixelsAMicron}px`;
    $("#scale output").textContent = `at ${Number((10 * pixelsAMicron).toPrecision(2))}×`;
  }
}
