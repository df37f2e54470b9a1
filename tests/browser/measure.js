// For `cargo xtask bench view`: how fast the timeline page named on the command line opens and pans.

import { pathToFileURL } from "node:url";
import { launchChromium } from "./chromium.js";

const FRAMES = 120;

const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
const start = performance.now();
await page.goto(pathToFileURL(process.argv[2]).href);
await page.waitForSelector('body[aria-busy="false"]');
const opened = (performance.now() - start) / 1000;

const framesPerSecond = await page.evaluate(async (frames) => {
  const press = (key) => window.dispatchEvent(new KeyboardEvent("keydown", { key }));
  ["w", "w", "w"].forEach(press);
  const start = performance.now();
  for (let frame = 0; frame < frames; frame++) {
    press(frame % 8 < 4 ? "d" : "a");
    await new Promise(requestAnimationFrame);
  }
  return (1000 * frames) / (performance.now() - start);
}, FRAMES);

const events = await page.textContent("#count");
console.log(`timeline of ${events}: opens in ${opened.toFixed(2)} s, pans at ${framesPerSecond.toFixed(0)} frames a second`);
await browser.close();
