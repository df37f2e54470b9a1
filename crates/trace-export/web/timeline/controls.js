// The mouse and the keyboard.

import { byId } from "./dom.js";
import { REACH, hitAt, showTooltip } from "./hover.js";
import { OVERVIEW_HEIGHT } from "./ruler.js";

/** @import { Scene } from "./main.js" */
/** @import { EventTable } from "./table.js" */

const ZOOM_STEP = 1.4;

/**
 * @param {Scene} scene
 * @param {EventTable} table
 * @returns {void}
 */
export function listenToPointer(scene, table) {
  const { view, tracks } = scene;
  const canvas = byId("lanes", HTMLCanvasElement);
  /** @type {{x: number, y: number, hasMoved: boolean} | null} */
  let drag = null;

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    drag = { x: event.clientX, y: event.clientY, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (drag && (drag.hasMoved || Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > REACH)) {
      view.pan(drag.x - event.clientX);
      tracks.list.scrollTop += drag.y - event.clientY;
      drag = { x: event.clientX, y: event.clientY, hasMoved: true };
    }
    showTooltip(drag ? null : hitAt(scene, event.offsetX, event.offsetY), event);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.hasMoved) placeMarker(scene, table, event);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  canvas.addEventListener("pointerleave", (event) => showTooltip(null, event));
  canvas.addEventListener("dblclick", (event) => {
    const hit = hitAt(scene, event.offsetX, event.offsetY);
    if (hit === null || hit.event !== null) return;
    view.markers = [hit.start, hit.end];
    view.showAround(hit.start, hit.end);
  });
  canvas.addEventListener("wheel", (event) => turnWheel(scene, event), { passive: false });
  listenToRuler(scene);
}

/** @type {(scene: Scene) => void} */
function listenToRuler(scene) {
  const { view } = scene;
  const ruler = byId("ruler", HTMLCanvasElement);
  /** @type {(event: PointerEvent) => void} */
  const moveWindow = (event) => {
    if (event.buttons !== 1 || event.offsetY > OVERVIEW_HEIGHT * 2) return;
    const width = view.end - view.start;
    view.show((event.offsetX / view.width) * view.length - width / 2, width);
  };
  ruler.addEventListener("pointerdown", moveWindow);
  ruler.addEventListener("pointermove", moveWindow);
  ruler.addEventListener("wheel", (event) => turnWheel(scene, event), { passive: false });
}

/** @type {(scene: Scene, event: WheelEvent) => void} */
function turnWheel({ view }, event) {
  event.preventDefault();
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    view.pan((event.deltaX || event.deltaY) * pixels);
  } else {
    view.zoom(ZOOM_STEP ** ((event.deltaY * pixels) / 100), event.offsetX);
  }
  showTooltip(null, event);
}

/**
 * A marker snaps to an event or to a slice's edge, so that distances are exact.
 * @type {(scene: Scene, table: EventTable, event: PointerEvent) => void}
 */
function placeMarker(scene, table, event) {
  const { view } = scene;
  const hit = hitAt(scene, event.offsetX, event.offsetY);
  const edges = hit ? [hit.start, hit.end] : [];
  const edge = edges.find((time) => Math.abs(view.xOf(time) - event.offsetX) <= REACH);
  const time = edge ?? view.timeAt(event.offsetX);
  view.mark(event.shiftKey ? 1 : 0, time);
  table.follow(time, hit?.event ?? null);
}

/**
 * @param {Scene} scene
 * @returns {void}
 */
export function listenToKeys({ trace, view, tracks }) {
  /** @type {() => number} The selected event if it is in sight, or else the window's middle. */
  const focus = () => {
    const time = view.selected === null ? -1 : trace.eventTime[view.selected];
    return time >= view.start && time <= view.end ? time : (view.start + view.end) / 2;
  };
  /** @type {[string[], () => void][]} */
  const actions = [
    [["w", "+", "="], () => view.zoom(1 / ZOOM_STEP, view.xOf(focus()))],
    [["s", "-"], () => view.zoom(ZOOM_STEP, view.xOf(focus()))],
    [["a", "arrowleft"], () => view.pan(-view.width / 8)],
    [["d", "arrowright"], () => view.pan(view.width / 8)],
    [["arrowup"], () => tracks.list.scrollBy(0, -60)],
    [["arrowdown"], () => tracks.list.scrollBy(0, 60)],
    [["0"], () => view.showAll()],
    [["1"], () => view.mark(0, focus())],
    [["2"], () => view.mark(1, focus())],
    [["z"], () => view.marked && view.showAround(...view.marked)],
    [["/"], () => byId("search", HTMLInputElement).focus()],
    [["escape"], () => [view.mark(0, null), view.mark(1, null)]],
  ];
  window.addEventListener("keydown", (event) => {
    const isForOthers = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    if (isForOthers || event.target instanceof HTMLInputElement) return;
    const action = actions.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (!action) return;
    event.preventDefault();
    action[1]();
  });
  byId("fit", HTMLButtonElement).addEventListener("click", () => view.showAll());
}
