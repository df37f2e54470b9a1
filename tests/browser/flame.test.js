import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { corpus, open, painted, scratch, tcmd } from "./support.js";

test("a flame graph zooms to a frame, and its search adds up the folded stacks", async (t) => {
  const trace = corpus(t, "recorded/x86_64-graph-dd.dat");
  if (!trace) return;
  const lines = tcmd("flame", "-i", trace, "--folded").trimEnd().split("\n");
  const weight = (stacks) => stacks.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  const share = (100 * weight(lines.filter((line) => /;do_fsync[; ]/.test(line)))) / weight(lines);
  const file = join(scratch, "flame.svg");
  tcmd("flame", "-i", trace, "-o", file);
  const page = await open(t, file);

  page.once("dialog", (dialog) => dialog.accept("^do_fsync$"));
  await page.keyboard.press("/");
  assert.equal(await page.textContent("#matched"), `^do_fsync$: ${share.toFixed(1)} %`);

  const frame = page.locator(".match rect").first();
  const widthOf = async () => (await frame.boundingBox()).width;
  assert.ok((await widthOf()) < 1000);
  await frame.dispatchEvent("click");
  assert.ok((await widthOf()) > 1400);
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(".match, .outside").count(), 0);
});

function written(name, lines) {
  const file = join(scratch, name);
  writeFileSync(file, lines.map((line) => `${line}\n`).join(""));
  return file;
}

async function drawn(t, lines, ...flags) {
  const file = join(scratch, "flame.svg");
  tcmd("flame", "-i", written("stacks.folded", lines), "-o", file, ...flags);
  return open(t, file);
}

async function found(page, text) {
  page.once("dialog", (dialog) => dialog.accept(text));
  await page.keyboard.press("/");
  return page.textContent("#matched");
}

const frameNamed = (page, name) => page.locator("#frames > svg", { has: page.getByText(name, { exact: true }) });

async function colourOf(page, name) {
  const fill = await frameNamed(page, name)
    .locator("rect")
    .evaluate((rect) => getComputedStyle(rect).fill);
  const [red, green, blue] = fill.match(/\d+/g).map(Number);
  return { red, green, blue };
}

test("a search counts frames that are too thin to draw, and takes a whole name as it stands", async (t) => {
  const thin = Array.from({ length: 5000 }, (_, index) => `app;caller${index};lock 4`);
  const page = await drawn(t, [...thin, "app;[libc.so.6] 30000", "app;work 50000"]);
  assert.equal(await frameNamed(page, "lock").count(), 0);
  assert.equal(await found(page, "^lock$"), "^lock$: 20.0 %");
  assert.equal(await found(page, "lock|app"), "lock|app: 100.0 %");
  assert.equal(await found(page, "[libc.so.6]"), "[libc.so.6]: 30.0 %");
});

test("a deep graph opens on its base, with the search in sight", async (t) => {
  const tower = Array.from({ length: 120 }, (_, depth) => `level${depth}`).join(";");
  const page = await drawn(t, [`app;${tower} 1`, "app;work 99"]);
  await painted(page);
  for (const part of [frameNamed(page, "work").locator("rect"), page.locator("#search")]) {
    const { y } = await part.boundingBox();
    assert.ok(y >= 0 && y < 860, `${y}`);
  }
});

test("running, waiting for a CPU and asleep differ in colour", async (t) => {
  const page = await drawn(t, ["app;burn 30", "app;yield;[waiting for a CPU] 20", "app;nap;[asleep, woken by db] 50"]);
  const [running, ready, asleep] = await Promise.all(["burn", "yield", "nap"].map((name) => colourOf(page, name)));
  assert.ok(running.red > running.green + 50 && running.red > running.blue + 50);
  assert.ok(Math.abs(ready.red - ready.green) < 50 && ready.green > ready.blue + 50);
  assert.ok(asleep.blue > asleep.red + 50);
  await frameNamed(page, "app").locator("rect").dispatchEvent("mouseover");
  assert.match(await page.textContent("#details"), /running 30, waiting for a CPU 20, asleep 50/);
});

test("growth is red and shrinking blue, and what vanished can be zoomed to", async (t) => {
  const before = written("before.folded", ["app;parse 10", "app;log 60", "app;legacy 20"]);
  const page = await drawn(t, ["app;parse 70", "app;log 10"], "--diff", before);
  const [grew, shrank] = await Promise.all(["parse", "log"].map((name) => colourOf(page, name)));
  assert.ok(grew.red > grew.blue + 50 && shrank.blue > shrank.red + 50);
  const vanished = frameNamed(page, "legacy").locator("rect");
  await vanished.dispatchEvent("click");
  assert.ok((await vanished.boundingBox()).width > 1400);
  assert.ok(!(await frameNamed(page, "parse").isVisible()));
});
