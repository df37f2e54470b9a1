// Loads the trace and wires the page's parts together.

import { writeLegend } from "./colours.js";
import { listenToKeys, listenToPointer } from "./controls.js";
import { byId } from "./dom.js";
import { Filter } from "./filter.js";
import { paintLanes } from "./lanes.js";
import { listenToFindings, paintMeasure } from "./panel.js";
import { paintRuler } from "./ruler.js";
import { EventTable } from "./table.js";
import { loadTrace } from "./trace.js";
import { Tracks } from "./tracks.js";
import { View } from "./view.js";

/** @typedef {{trace: import("./trace.js").Trace, view: View, filter: Filter, tracks: Tracks}} Scene */

/**
 * @param {Scene} scene
 * @param {EventTable} table
 * @returns {void}
 */
function listenToFilters({ trace, view, filter, tracks }, table) {
  const inputs = ["task-filter", "event-filter", "search"].map((id) => byId(id, HTMLInputElement));
  /** @type {() => void} */
  const showCount = () => {
    const [kept, all] = [filter.events.length, trace.eventTime.length].map((count) => count.toLocaleString("en"));
    byId("count", HTMLOutputElement).value = kept === all ? `${all} events` : `${kept} of ${all} events`;
  };
  for (const input of inputs) {
    input.addEventListener("input", () => {
      filter.apply(inputs[0].value, inputs[1].value, inputs[2].value);
      tracks.keepTasks(filter.wantsTask);
      table.follow(view.start, null);
      showCount();
    });
  }
  showCount();
  for (const [id, named] of Object.entries({ "task-names": trace.tasks, "event-names": trace.kinds })) {
    for (const { name } of named) byId(id, HTMLElement).append(new Option(name));
  }
}

/** @returns {Promise<void>} */
async function start() {
  const trace = await loadTrace();
  const view = new View(trace.length);
  const filter = new Filter(trace);
  const tracks = new Tracks(trace, filter.marks, () => view.repaint());
  const scene = { trace, view, filter, tracks };
  const table = new EventTable(scene);
  view.painters.push(() => {
    view.width = Math.max(tracks.list.clientWidth - byId("lanes", HTMLElement).offsetLeft, 1);
    paintRuler(scene);
    paintLanes(scene);
    paintMeasure(scene);
    table.paint();
    document.body.ariaBusy = "false";
  });
  writeLegend();
  listenToPointer(scene, table);
  listenToKeys(scene);
  listenToFilters(scene, table);
  listenToFindings(scene, table);
  new ResizeObserver(() => table.scrollTo(table.first)).observe(document.body);
}

start().catch((/** @type {unknown} */ error) => {
  byId("summary", HTMLElement).textContent = `This page is cut short, or the browser is older than 2023: ${error}`;
  throw error;
});
