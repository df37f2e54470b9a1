// What lies under the pointer, and the tooltip that describes it.

import { byId } from "./dom.js";
import { eventText, firstEventFrom, firstSpanReaching } from "./trace.js";
import { durationText, spanText, timestampText } from "./words.js";

/** @import { Scene } from "./main.js" */
/** @import { Lane } from "./trace.js" */
/** @typedef {{start: number, end: number, text: string, event: number | null}} Hit */

/** How near the pointer must come to a thin thing, in pixels. */
export const REACH = 4;

/**
 * @param {Scene} scene
 * @param {number} x
 * @param {number} y
 * @returns {Hit | null}
 */
export function hitAt(scene, x, y) {
  for (const { track, top } of scene.tracks.inSight()) {
    // What is painted last lies on top.
    for (const { lane, ...strip } of track.strips.toReversed()) {
      if (y < top + strip.top || y > top + strip.top + strip.height) continue;
      const hit = lane ? spanAt(scene, lane, x) : eventAt(scene, scene.filter.marks[track.index], x);
      if (hit) return hit;
    }
  }
  return null;
}

/** @type {(scene: Scene, lane: Lane, x: number) => Hit | null} */
function spanAt({ trace, view }, lane, x) {
  const time = view.timeAt(x);
  /** @type {(span: number) => number} */
  const distance = (span) => Math.max(trace.spanStart[span] - time, time - trace.spanEnd[span], 0);
  const after = firstSpanReaching(trace, lane, time);
  const [span] = [after, after - 1]
    .filter((near) => near >= lane.first && near < lane.end && distance(near) <= REACH * view.grain)
    .sort((a, b) => distance(a) - distance(b));
  if (span === undefined) return null;
  const [start, end] = [trace.spanStart[span], trace.spanEnd[span]];
  const text = `${spanText(trace, lane, span)}\n${durationText(end - start)}, from ${timestampText(trace, start)}`;
  return { start, end, text, event: null };
}

/** @type {(scene: Scene, events: number[], x: number) => Hit | null} */
function eventAt({ trace, view }, events, x) {
  const time = view.timeAt(x);
  /** @type {(event: number) => number} */
  const distance = (event) => Math.abs(trace.eventTime[event] - time);
  const after = firstEventFrom(trace, events, time);
  const [event] = events
    .slice(Math.max(after - 1, 0), after + 1)
    .filter((near) => distance(near) <= REACH * view.grain)
    .sort((a, b) => distance(a) - distance(b));
  if (event === undefined) return null;
  const at = trace.eventTime[event];
  const who = `${trace.tasks[trace.eventTask[event]].name} on CPU ${trace.eventCpu[event]}`;
  const name = trace.kinds[trace.eventKind[event]].name;
  return { start: at, end: at, text: `${name}\n${who}, at ${timestampText(trace, at)}\n${eventText(trace, event)}`, event };
}

/**
 * @param {Hit | null} hit
 * @param {MouseEvent} pointer
 * @returns {void}
 */
export function showTooltip(hit, pointer) {
  const tooltip = byId("tooltip", HTMLElement);
  tooltip.hidden = hit === null;
  if (hit === null) return;
  tooltip.textContent = hit.text;
  tooltip.style.left = "0";
  tooltip.style.left = `${Math.min(pointer.clientX + 14, window.innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${Math.min(pointer.clientY + 16, window.innerHeight - tooltip.offsetHeight - 8)}px`;
}
