// Opens tcmd's pictures in Chromium, and fails a test whose page complains or fetches anything.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launchChromium } from "./chromium.js";

export const scratch = mkdtempSync(join(tmpdir(), "tcmd-browser-"));

const browser = await launchChromium();
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

export const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

/** A file of the corpus; without one, the test is skipped. */
export function corpus(test, name) {
  if (!process.env.TCMD_CORPUS) test.skip("TCMD_CORPUS is not set");
  return process.env.TCMD_CORPUS && join(process.env.TCMD_CORPUS, name);
}

export function tcmd(...args) {
  return execFileSync("tcmd", args, { encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}

export async function open(test, file) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
  const address = pathToFileURL(file).href;
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on("request", (request) => request.url() !== address && complaints.push(request.url()));
  page.setDefaultTimeout(120_000);
  test.after(async () => {
    await page.close();
    assert.deepEqual(complaints, []);
  });
  await page.goto(address);
  return page;
}

export async function view(test, trace, ...flags) {
  const file = join(scratch, "trace.html");
  tcmd("view", "-i", trace, "-o", file, ...flags);
  const page = await open(test, file);
  await page.waitForSelector('body[aria-busy="false"]');
  return page;
}

/** Waits until the page has drawn what the last action changed. */
export function painted(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

/** The point on a track that is `share` of the way across the plot and `y` below the track's top. */
export async function pointOn(page, label, share, y) {
  await painted(page);
  const plot = await page.locator("#lanes").boundingBox();
  const track = await page.locator("#tracks li").getByText(label, { exact: true }).locator("..").boundingBox();
  return [plot.x + plot.width * share, track.y + y];
}

export async function tooltipOn(page, label, share, y) {
  await page.mouse.move(...(await pointOn(page, label, share, y)));
  return (await page.locator("#tooltip").isVisible()) ? page.textContent("#tooltip") : "";
}

export async function textOf(page, selector) {
  await painted(page);
  return page.textContent(selector);
}
