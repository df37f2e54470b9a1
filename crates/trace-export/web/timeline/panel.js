// The side panel: findings that jump to their place, and what ran between the markers.

import { byId, tableRow } from "./dom.js";
import { firstSpanReaching } from "./trace.js";
import { durationText } from "./words.js";

/** @import { Scene } from "./main.js" */
/** @import { EventTable } from "./table.js" */
/** @import { Lane, Trace } from "./trace.js" */

const MOST_SHARES = 6;

/**
 * @param {Scene} scene
 * @param {EventTable} table
 * @returns {void}
 */
export function listenToFindings({ view, tracks }, table) {
  const buttons = byId("findings", HTMLElement).querySelectorAll("button");
  for (const button of buttons) {
    button.addEventListener("click", () => {
      const [start, end] = [Number(button.dataset.start), Number(button.dataset.end)];
      for (const other of buttons) other.ariaCurrent = other === button ? "true" : null;
      view.markers = [start, end];
      view.showAround(start, end);
      tracks.reveal(Number(button.dataset.track));
      table.follow(start, null);
    });
  }
}

/**
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {[number, number]} stretch
 * @returns {Map<number, number>} The time that each label takes of the stretch.
 */
function timeByLabel(trace, lane, [start, end]) {
  /** @type {Map<number, number>} */
  const times = new Map();
  for (let span = firstSpanReaching(trace, lane, start); span < lane.end && trace.spanStart[span] < end; span++) {
    const time = Math.min(trace.spanEnd[span], end) - Math.max(trace.spanStart[span], start);
    if (time > 0) times.set(trace.spanValue[span], (times.get(trace.spanValue[span]) ?? 0) + time);
  }
  return times;
}

let measured = "";

/**
 * @param {Scene} scene
 * @returns {void}
 */
export function paintMeasure({ trace, view: { marked } }) {
  if (measured === String(marked)) return;
  measured = String(marked);
  byId("measure", HTMLElement).hidden = marked === null;
  if (marked === null) return;
  byId("distance", HTMLOutputElement).value = durationText(marked[1] - marked[0]);
  const shares = trace.tracks.flatMap(({ cpu, lanes }) =>
    lanes
      .filter((lane) => lane.kind === "tasks")
      .flatMap((lane) => [...timeByLabel(trace, lane, marked)])
      .map(([label, time]) => ({ cpu, name: trace.labels[label], time })),
  );
  const largest = shares.sort((a, b) => b.time - a.time).slice(0, MOST_SHARES);
  const rows = largest.map(({ cpu, name, time }) => tableRow([`CPU ${cpu}`, name, durationText(time)]));
  if (shares.length > MOST_SHARES) rows.push(tableRow(["", `and ${shares.length - MOST_SHARES} more`, ""]));
  byId("shares", HTMLElement).replaceChildren(...rows);
}
