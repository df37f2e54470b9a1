import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { corpus, open, painted, scratch, tcmd } from "./support.js";

async function opened(t, input, ...flags) {
  const file = join(scratch, "flame.svg");
  tcmd("flame", "-i", input, "-o", file, ...flags);
  return open(t, file);
}

/** Gives the percentage of the folded stacks whose frames pass a test. */
function sharesIn(input) {
  const lines = tcmd("flame", "-i", input, "--folded").trimEnd().split("\n");
  const stacks = lines.map((line) => line.match(/(.*) (\d+)/)).map(([, names, count]) => [names.split(";"), +count]);
  const weight = (some) => some.reduce((sum, [, count]) => sum + count, 0);
  return (passes) => (100 * weight(stacks.filter(([names]) => passes(names)))) / weight(stacks);
}

const rowsOf = (page) => page.$$eval("#rows tr", (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
const widthOf = async (frame) => (await frame.locator("rect").boundingBox()).width;

test("a search adds up the folded stacks, in either view and any zoom", async (t) => {
  for (const [file, name, percent] of [
    ["recorded/x86_64-graph-dd.dat", "preempt_count_add", "2.0"],
    ["public/perf/quipper-callgraph-3.8.perf.data", "[chrome]", "66.8"],
  ]) {
    const input = corpus(t, file);
    if (!input) return;
    assert.equal(sharesIn(input)((names) => names.includes(name)).toFixed(1), percent);
    const page = await opened(t, input);
    assert.equal(await found(page, name), `${name}: ${percent} %`);
    for (const key of ["n", "Enter", "i"]) {
      await page.keyboard.press(key);
      assert.equal(await page.textContent("#matched"), `${name}: ${percent} %`);
      assert.ok((await page.locator("#frames .match").count()) > 0);
    }
  }
});

test("the table and the inverted view give the folded stacks' self and total shares", async (t) => {
  const trace = corpus(t, "recorded/x86_64-graph-dd.dat");
  if (!trace) return;
  const page = await opened(t, trace);
  await page.keyboard.press("t");
  await page.keyboard.press("i");
  const shareOf = sharesIn(trace);
  const whole = await widthOf(frameNamed(page, "all"));
  for (const [self, , total, , name] of (await rowsOf(page)).slice(0, 3)) {
    const own = shareOf((names) => names.at(-1) === name);
    assert.deepEqual([self, total], [own, shareOf((names) => names.includes(name))].map((share) => `${share.toFixed(2)} %`));
    const frame = page.locator('#frames > svg[y="18"]', { has: page.getByText(name, { exact: true }) });
    assert.ok(Math.abs((await widthOf(frame)) - (whole * own) / 100) < 3, name);
  }
});

function written(name, lines) {
  const file = join(scratch, name);
  writeFileSync(file, lines.map((line) => `${line}\n`).join(""));
  return file;
}

const drawn = (t, lines, ...flags) => opened(t, written("stacks.folded", lines), ...flags);

/** Types a search, and leaves its box. */
async function found(page, text) {
  await page.keyboard.press("/");
  await page.keyboard.insertText(text);
  await page.keyboard.press("Escape");
  return page.textContent("#matched");
}

async function pressed(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  return page.textContent("#details");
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
  assert.equal(await found(page, "[truncated]"), "[truncated]: 0.0 %");
  await found(page, "^caller4999$");
  assert.equal(await pressed(page, "n"), "1 of 1: caller4999 (4, 0.00 %)");
  assert.ok((await widthOf(frameNamed(page, "lock"))) > 1000);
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
  await frameNamed(page, "app").locator("rect").hover();
  assert.match(await page.textContent("#details"), /running 30, waiting for a CPU 20, asleep 50/);
});

test("growth is red and shrinking blue, and what vanished can be zoomed to", async (t) => {
  const before = written("before.folded", ["app;parse 10", "app;log 60", "app;legacy 20"]);
  const page = await drawn(t, ["app;parse 70", "app;log 10"], "--diff", before);
  const [grew, shrank] = await Promise.all(["parse", "log"].map((name) => colourOf(page, name)));
  assert.ok(grew.red > grew.blue + 50 && shrank.blue > shrank.red + 50);
  assert.equal(await found(page, "parse|legacy"), "parse|legacy: 87.5 %");
  const vanished = frameNamed(page, "legacy").locator("rect");
  await vanished.dispatchEvent("click");
  assert.ok((await vanished.boundingBox()).width > 1400);
  assert.ok(!(await frameNamed(page, "parse").isVisible()));
});

const RECURSIVE = ["app;main;walk;walk;copy 30", "app;main;walk;walk 10", "app;main;save;copy 20", "app;main;op(int*) 40"];

test("the table counts a recursion once, and a row searches for its function", async (t) => {
  const page = await drawn(t, RECURSIVE);
  await page.click("#list");
  assert.deepEqual((await rowsOf(page)).slice(0, 3), [
    ["50.00 %", "50", "50.00 %", "50", "copy"],
    ["40.00 %", "40", "40.00 %", "40", "op(int*)"],
    ["10.00 %", "10", "40.00 %", "40", "walk"],
  ]);
  await page.locator("#rows tr").first().click();
  await pressed(page, "ArrowDown", "Enter");
  assert.match(await page.textContent("#matched"), /^\^op.*: 40.0 %$/);
  await page.click("#by-total");
  assert.equal((await rowsOf(page))[0][2], "100.00 %");
});

test("the keys select, zoom, and step through the matches", async (t) => {
  const page = await drawn(t, RECURSIVE);
  assert.equal(await pressed(page, "ArrowUp", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowRight"), "save (20, 20.00 %)");
  await pressed(page, "Enter");
  assert.equal(await frameNamed(page, "walk").count(), 0);
  await pressed(page, "Backspace", "/");
  await page.keyboard.type("copy");
  assert.equal(await pressed(page, "Enter"), "1 of 2: copy (30, 30.00 %)");
  assert.equal(await pressed(page, "ArrowDown"), "2 of 2: copy (20, 20.00 %)");
  await pressed(page, "Escape", "Escape");
  assert.equal(await page.locator(".match, .caller").count(), 0);
  assert.equal(await pressed(page, "i", "ArrowDown", "ArrowDown"), "copy (50, 50.00 %)");
  assert.equal(await pressed(page, "ArrowDown", "ArrowRight"), "save (20, 20.00 %)");
});

test("reload and Back give the same view", async (t) => {
  const page = await drawn(t, RECURSIVE);
  const shown = () => page.evaluate(() => [document.querySelector("#search").value, document.querySelector("main").textContent]);
  await pressed(page, "i", "t");
  await frameNamed(page, "save").locator("rect").click();
  await found(page, "ma.n & more|walk");
  const before = await shown();
  await page.reload();
  assert.deepEqual(await shown(), before);
  await pressed(page, "Escape");
  assert.notDeepEqual(await shown(), before);
  await page.goBack();
  assert.deepEqual(await shown(), before);
});

test("it follows the system's theme, and fits 800 pixels", async (t) => {
  const page = await drawn(t, [`app;${"long_name".repeat(30)} 1`]);
  const paper = () => page.$eval("#app", (app) => +getComputedStyle(app).backgroundColor.match(/\d+/)[0]);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 800, height: 600 });
  await painted(page);
  assert.ok((await paper()) < 50);
  await pressed(page, "d", "t");
  assert.ok((await paper()) > 200);
  await found(page, "long_name".repeat(30));
  for (const part of ["#search", "#reset", "#matched", "#frames", "table", "#details"]) {
    const { x, y, width, height } = await page.locator(part).boundingBox();
    assert.ok(x >= 0 && y >= 0 && x + width <= 800 && y + height <= 600, part);
  }
});

test("under the name of a page it fills the window all the same", async (t) => {
  const [input, file] = ["deep.folded", "flame.html"].map((name) => join(scratch, name));
  writeFileSync(input, `${"call;".repeat(120)}leaf 1\n`);
  tcmd("flame", "-i", input, "-o", file);
  const { width, height } = await (await open(t, file)).locator("#app").boundingBox();
  assert.ok(width > 1400 && height <= 860, `${width} by ${height}`);
});
