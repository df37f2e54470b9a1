// Opens a timeline, as one file or from the server, and reads it as a user would.

import { join } from "node:path";
import { serve } from "./serve.js";
import { open, painted, scratch, tcmd } from "./support.js";

/** Waits until the page has shown all that the last action changed. */
export async function settled(page) {
  await painted(page);
  await page.waitForFunction(() => document.body.ariaBusy === "false");
  return page;
}

export async function view(test, trace, ...flags) {
  const file = join(scratch, "trace.html");
  tcmd("view", "-i", trace, "-o", file, ...flags);
  return settled(await open(test, file));
}

export async function viewServed(test, trace, ...flags) {
  const server = await serve("tcmd", ["-i", trace, "--index", join(scratch, "index"), ...flags]);
  return settled(await open(test, server.address).finally(() => test.after(server.stop)));
}

export const BOTH_WAYS = [
  ["in one file", view],
  ["served", viewServed],
];

export const shown = async (page, selector) => (await settled(page)).textContent(selector);

/** Types into a box, and applies it at once. */
export async function enter(page, box, text) {
  await page.evaluate(
    ([box, text]) => {
      const input = Object.assign(document.querySelector(box), { value: text });
      input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    },
    [box, text],
  );
  await settled(page);
}

export const matchCount = async (page) => parseInt((await shown(page, "#count")).replaceAll(",", ""));

/** The text of a row of the details, after its first cell. */
export async function fact(page, name, section = "#details") {
  const rows = (await settled(page)).locator(`${section} tr`, {
    has: page.locator("td:first-child").getByText(name, { exact: true }),
  });
  return (await rows.first().locator("td").allTextContents()).slice(1).join(" ");
}

/** The point on a track that is `share` of the way across the plot and `y` below the track's top. */
export async function pointOn(page, label, share, y) {
  const plot = await (await settled(page)).locator("#lanes").boundingBox();
  const track = await page
    .locator("#tracks li", { has: page.getByText(label, { exact: true }) })
    .last()
    .boundingBox();
  return [plot.x + plot.width * share, track.y + y];
}

export async function tooltipOn(page, label, share, y) {
  await page.mouse.move(...(await pointOn(page, label, share, y)));
  return shown(page, "#tooltip");
}

/** The share of a lane's area that is painted; if `isGreen`, in the colour of running. */
export async function paintedShare(page, label, y, height, isGreen = false) {
  return page.evaluate(
    ([[, top], height, isGreen]) => {
      const canvas = document.querySelector("#lanes");
      const box = canvas.getBoundingClientRect();
      const copy = new OffscreenCanvas(box.width, box.height).getContext("2d");
      copy.drawImage(canvas, 0, 0, box.width, box.height);
      const { data } = copy.getImageData(0, top - box.top, box.width, height);
      let sum = 0;
      for (let i = 0; i < data.length; i += 4) {
        const greenness = Math.min(Math.max((data[i + 1] - data[i] - 3) / 93, 0), 1);
        sum += (data[i + 3] / 255) * (isGreen ? greenness : 1);
      }
      return sum / (data.length / 4);
    },
    [await pointOn(page, label, 0, y), height, isGreen],
  );
}

/** The trace's events, as `tcmd report` has them. */
export function eventsOf(trace, ...flags) {
  const lines = tcmd("report", "--format", "json", "-i", trace, ...flags)
    .split("\n")
    .filter(Boolean);
  return lines.map((line) => JSON.parse(line)).filter(({ system }) => system !== "tcmd");
}

export const timestamp = (nanos) => String(nanos).replace(/\d{9}$/, ".$&");
