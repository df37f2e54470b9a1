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

/** Opens a file, or a page of `tcmd view --serve`, which may fetch what lies below its address. */
export async function open(test, file, deviceScaleFactor = 1) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 }, deviceScaleFactor });
  const address = file.startsWith("http://") ? file : pathToFileURL(file).href;
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on("request", (request) => !request.url().startsWith(address) && complaints.push(request.url()));
  page.setDefaultTimeout(120_000);
  test.after(async () => {
    await page.close();
    assert.deepEqual(complaints, []);
  });
  await page.goto(address);
  return page;
}

/** Waits until the page has drawn what the last action changed. */
export function painted(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

export async function textOf(page, selector) {
  await painted(page);
  return page.textContent(selector);
}
