// Paints the tracks in sight. A frame's work follows the number of pixels, not of events.

import { ACCENT, DIM, FILTERED_OUT, INK, MEANINGS, colourOf } from "./colours.js";
import { blankCanvas, byId } from "./dom.js";
import { gridTimes } from "./ruler.js";
import { eventText, firstEventFrom, firstSpanReaching } from "./trace.js";
import { spanText } from "./words.js";

/** @import { Scene } from "./main.js" */
/** @import { Lane } from "./trace.js" */
/** @typedef {Scene & {pen: CanvasRenderingContext2D}} Brush */

/** About the width of a character, in pixels; measuring each label would cost more than drawing it. */
const LETTER = 6.2;

/** @type {Map<string, string[]>} By lane kind, then by label. */
const colourCache = new Map();
/** @type {WeakMap<Lane, number>} */
const counterPeaks = new WeakMap();

/**
 * @param {Scene} scene
 * @returns {void}
 */
export function paintLanes(scene) {
  const { view, tracks, filter } = scene;
  const height = tracks.list.clientHeight;
  const pen = blankCanvas(byId("lanes", HTMLCanvasElement), view.width, height);
  const brush = { ...scene, pen };
  pen.fillStyle = "#0000000d";
  for (const time of gridTimes(scene)) pen.fillRect(Math.round(view.xOf(time)), 0, 1, height);
  for (const { track, top } of tracks.inSight()) {
    for (const { lane, ...strip } of track.strips) {
      const y = top + strip.top;
      if (y > height || y + strip.height < 0) continue;
      if (lane === null) paintMarks(brush, filter.marks[track.index], y, strip.height, track.isCpu);
      else if (lane.kind === "lost") paintLost(brush, lane, y, strip.height);
      else if (lane.kind === "frequency" || lane.kind === "idle") paintCounter(brush, lane, y, strip.height);
      else paintSlices(brush, lane, y, strip.height);
    }
  }
  paintCursors(brush, height);
}

/**
 * Visits the spans in sight with their pixels. Of those within one pixel, only the first.
 * @param {Scene} scene
 * @param {Lane} lane
 * @param {(span: number, x: number, width: number) => void} visit
 * @returns {void}
 */
function eachSpan({ trace, view }, lane, visit) {
  let edge = 0;
  let span = firstSpanReaching(trace, lane, view.start);
  while (span < lane.end && trace.spanStart[span] <= view.end) {
    const x = Math.max(Math.floor(view.xOf(trace.spanStart[span])), edge);
    edge = Math.max(Math.floor(Math.min(view.xOf(trace.spanEnd[span]), view.width)), x + 1);
    visit(span, x, edge - x);
    span = Math.max(span + 1, firstSpanReaching(trace, lane, view.timeAt(edge)));
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} middle
 * @param {number} room In pixels.
 * @returns {void}
 */
function writeLabel(pen, text, x, middle, room) {
  const letters = Math.floor((room - 6) / LETTER);
  if (letters < Math.min(text.length, 4)) return;
  const shown = text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
  pen.fillText(shown, x + 3, middle + 0.5, room - 6);
}

/** @type {(brush: Brush, lane: Lane, y: number, height: number) => void} */
function paintSlices(brush, lane, y, height) {
  const { pen, trace, filter } = brush;
  const colours = colourCache.get(lane.kind) ?? [];
  colourCache.set(lane.kind, colours);
  eachSpan(brush, lane, (span, x, width) => {
    const label = trace.labels[trace.spanValue[span]];
    const colour = (colours[trace.spanValue[span]] ??= colourOf(lane.kind, label));
    pen.fillStyle = lane.kind === "tasks" && !filter.wantsTask(label) ? FILTERED_OUT : colour;
    pen.fillRect(x, y, width > 4 ? width - 1 : width, height);
    if (width < 4 * LETTER) return;
    pen.fillStyle = colour === MEANINGS.sleeping ? DIM : INK;
    writeLabel(pen, label, x, y + height / 2, width);
  });
}

/** @type {(brush: Brush, lane: Lane, y: number, height: number) => void} */
function paintCounter(brush, lane, y, height) {
  const { pen, trace } = brush;
  const values = trace.spanValue.subarray(lane.first, lane.end);
  const peak = counterPeaks.get(lane) ?? values.reduce((a, b) => Math.max(a, b), 1);
  counterPeaks.set(lane, peak);
  eachSpan(brush, lane, (span, x, width) => {
    const level = Math.max(Math.round((height * trace.spanValue[span]) / peak), 1);
    pen.fillStyle = lane.kind === "idle" ? "#c9d3de" : "#a9cdf5";
    pen.fillRect(x, y + height - level, width, level);
    pen.fillStyle = DIM;
    if (width > 12 * LETTER) writeLabel(pen, spanText(trace, lane, span), x, y + height / 2, width);
  });
}

/** @type {(brush: Brush, lane: Lane, y: number, height: number) => void} */
function paintLost(brush, lane, y, height) {
  const { pen, trace } = brush;
  eachSpan(brush, lane, (span, x, width) => {
    pen.save();
    pen.beginPath();
    pen.rect(x, y, Math.max(width, 3), height - 1);
    pen.clip();
    pen.fillStyle = "#fdecec";
    pen.fill();
    pen.beginPath();
    for (let from = x - height - (x % 8); from < x + width + 3; from += 8) {
      pen.moveTo(from, y + height);
      pen.lineTo(from + height, y);
    }
    pen.strokeStyle = `${MEANINGS["lost events"]}66`;
    pen.stroke();
    pen.fillStyle = INK;
    writeLabel(pen, spanText(trace, lane, span), x, y + height / 2, width);
    pen.restore();
  });
}

/**
 * Ticks for all of a CPU's events; pointers, with their text, for a task's probe hits and markers.
 * @type {(brush: Brush, events: number[], y: number, height: number, isCpu: boolean) => void}
 */
function paintMarks({ pen, trace, view }, events, y, height, isCpu) {
  /** @type {(place: number) => number} */
  const xOf = (place) => Math.floor(view.xOf(trace.eventTime[events[place]] ?? Infinity));
  pen.fillStyle = isCpu ? "#8793a1" : MEANINGS["probe or marker"];
  for (let place = firstEventFrom(trace, events, view.start); xOf(place) <= view.width; ) {
    const x = xOf(place);
    const next = Math.max(place + 1, firstEventFrom(trace, events, view.timeAt(x + (isCpu ? 1 : 3))));
    if (isCpu) {
      pen.fillRect(x, y + 1, 1, height - 2);
    } else {
      pen.fill(new Path2D(`M${x + 0.5} ${y}l4 9h-8z`));
      const room = Math.min(xOf(next), view.width) - x - 8;
      if (room > 12 * LETTER && next === place + 1) {
        const text = `${trace.kinds[trace.eventKind[events[place]]].name} ${eventText(trace, events[place])}`;
        writeLabel(pen, text, x + 4, y + height / 2, room);
      }
    }
    place = next;
  }
}

/** @type {(brush: Brush, height: number) => void} */
function paintCursors({ pen, trace, view }, height) {
  /** @type {(time: number) => number} */
  const xOf = (time) => Math.floor(Math.min(Math.max(view.xOf(time), -1), view.width));
  if (view.marked) {
    const [left, right] = view.marked.map(xOf);
    pen.fillStyle = `${ACCENT}0f`;
    pen.fillRect(left, 0, right - left, height);
  }
  pen.fillStyle = DIM;
  if (view.selected !== null) {
    for (let y = 0; y < height; y += 6) pen.fillRect(xOf(trace.eventTime[view.selected]), y, 1, 3);
  }
  pen.fillStyle = ACCENT;
  for (const time of view.markers) if (time !== null) pen.fillRect(xOf(time), 0, 1, height);
}
