// Loads the trace and wires the page's parts together.

import { Address } from "./address.js";
import { listenToControls } from "./controls.js";
import { detailsPainter } from "./details.js";
import { blankCanvas, byId, whileBusy } from "./dom.js";
import { embeddedSource } from "./embedded.js";
import { Filters } from "./filters.js";
import { FindingsPane } from "./findings.js";
import { listenToHover } from "./hover.js";
import { paintLanes } from "./lanes.js";
import { paintOverlay } from "./overlay.js";
import { Panes } from "./panes.js";
import { Ruler } from "./ruler.js";
import { Scene } from "./scene.js";
import { servedSource } from "./served.js";
import { EventTable } from "./table.js";
import { Trace } from "./trace.js";

/** @returns {Promise<void>} */
async function start() {
  byId("summary").textContent = "";
  if (!document.getElementById("end"))
    throw new Error("This page is cut short. Copy it again, or make it anew with `tcmd view`.");
  const source = document.body.dataset.source === "served" ? servedSource : await embeddedSource();
  const scene = new Scene(new Trace(await source.part("overview")), source);
  const [table, ruler, findings] = [new EventTable(scene), new Ruler(scene), new FindingsPane(scene)];
  const address = new Address(scene, new Filters(scene, table), findings, new Panes(scene.repaint));
  scene.earlyPainters.push(table.paint);
  scene.painters.push(detailsPainter(scene), () => {
    const pen = blankCanvas("lanes", scene.view.width, scene.tracks.scroller.clientHeight);
    paintLanes(pen, scene);
    paintOverlay(pen, scene);
    for (const part of [scene.tracks, ruler, findings]) part.paint();
    address.save();
  });
  listenToHover(scene);
  listenToControls(scene, table);
  byId("summary").textContent = scene.trace.overview.summary;
  await address.restore();
}

whileBusy(start());
