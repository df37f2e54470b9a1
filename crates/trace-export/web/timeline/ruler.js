// The time axis, under a strip that shows where in the trace the window lies.

import { ACCENT, DIM } from "./colours.js";
import { blankCanvas, byId } from "./dom.js";
import { firstEventFrom } from "./trace.js";
import { durationText, timestampText, unitFor } from "./words.js";

/** @import { Scene } from "./main.js" */

export const OVERVIEW_HEIGHT = 18;
const RULER_HEIGHT = 46;
const TICK_SPACING = 110;

/**
 * The round timestamps in sight.
 * @param {Scene} scene
 * @returns {number[]}
 */
export function gridTimes({ trace, view }) {
  const least = Math.max(view.grain * TICK_SPACING, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil((view.start + trace.originNanos) / step) * step - trace.originNanos;
  const count = Math.floor((view.end - first) / step) + 1;
  return Array.from({ length: Math.max(count, 0) }, (_, i) => first + i * step);
}

/**
 * @param {Scene} scene
 * @returns {void}
 */
export function paintRuler(scene) {
  const { trace, view } = scene;
  const pen = blankCanvas(byId("ruler", HTMLCanvasElement), view.width, RULER_HEIGHT);
  paintOverview(scene, pen);
  const [scale] = unitFor(view.grain * TICK_SPACING * 2);
  const idleDigits = Math.min(Math.log10(scale), 6);
  pen.fillStyle = DIM;
  for (const time of gridTimes(scene)) {
    const x = Math.round(view.xOf(time));
    const text = timestampText(trace, time);
    const zeros = /0*$/.exec(text)?.[0].length ?? 0;
    pen.fillRect(x, RULER_HEIGHT - 14, 1, 14);
    pen.fillText(text.slice(0, text.length - Math.min(idleDigits, zeros - (zeros % 3))), x + 4, RULER_HEIGHT - 8);
  }
  view.markers.forEach((time, which) => {
    if (time === null) return;
    const x = Math.floor(view.xOf(time));
    const left = which === 0 ? x - 13 : x;
    pen.fillStyle = ACCENT;
    pen.fillRect(x, OVERVIEW_HEIGHT + 2, 1, RULER_HEIGHT);
    pen.fillRect(left, OVERVIEW_HEIGHT + 2, 14, 12);
    pen.fillStyle = "#fff";
    pen.fillText("AB"[which], left + 3, OVERVIEW_HEIGHT + 8.5);
  });
  const shown = `${durationText(view.end - view.start)} shown\nfrom ${timestampText(trace, view.start)}`;
  byId("window", HTMLOutputElement).value = shown;
}

/**
 * How many of the wanted events each part of the whole trace holds.
 * @type {(scene: Scene, pen: CanvasRenderingContext2D) => void}
 */
function paintOverview({ trace, view, filter }, pen) {
  const bars = Math.ceil(view.width / 3);
  /** @type {(bar: number) => number} */
  const before = (bar) => firstEventFrom(trace, filter.events, ((view.length + 1) * bar) / bars);
  const counts = Array.from({ length: bars }, (_, bar) => before(bar + 1) - before(bar));
  const most = Math.max(...counts, 1);
  pen.fillStyle = "#aab4c0";
  counts.forEach((count, bar) => {
    const height = Math.ceil((OVERVIEW_HEIGHT - 3) * Math.sqrt(count / most));
    pen.fillRect(bar * 3, OVERVIEW_HEIGHT - height, 2, height);
  });
  const scale = view.width / view.length;
  pen.fillStyle = `${ACCENT}38`;
  pen.fillRect(view.start * scale, 0, Math.max((view.end - view.start) * scale, 3), OVERVIEW_HEIGHT);
}
