// The expected values are those that the corpus's README gives, or trace-cmd's.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { corpus, fixture, painted, pointOn, scratch, tcmd, textOf, tooltipOn, view } from "./support.js";

const CRC = fixture("x86_64-crc-with-hog.dat");
const traceCmd = (...args) => execFileSync("trace-cmd", ["report", "-t", ...args], { encoding: "utf8", stdio: "pipe" });
const timesIn = (report) => [...report.matchAll(/\] +(\d+\.\d{9}):/g)].map((match) => match[1]);

test("the longest gap is reached through the findings, and the hog is named there", async (t) => {
  const hits = timesIn(traceCmd("-F", "main_L35", "-i", CRC)).map(Number);
  const longest = Math.max(...hits.slice(1).map((time, i) => time - hits[i]));
  const page = await view(t, CRC);
  const finding = page.locator("#findings h2:has-text('main_L35') ~ button").first();
  assert.match(await finding.textContent(), /preempted by hog-83/);

  await finding.click();
  assert.equal(await textOf(page, "#distance"), `${(longest * 1000).toPrecision(4)} ms`);
  assert.match(await textOf(page, "#shares"), /CPU 0hog-83/);
  assert.match(await tooltipOn(page, "CPU 0", 0.5, 12), /^hog-83\n/);
  assert.match(await tooltipOn(page, await page.textContent("#tracks .found"), 0.5, 10), /^runnable, preempted/);
  assert.match(await textOf(page, "#rows [aria-current]"), /main_L35/);
});

test("the mouse and the keys zoom, pan and measure", async (t) => {
  const page = await view(t, CRC);
  const whole = await textOf(page, "#window");
  const seen = new Set([whole]);
  const moves = async (action) => {
    await action();
    const now = await textOf(page, "#window");
    assert.ok(!seen.has(now), now);
    seen.add(now);
  };
  const [x, y] = await pointOn(page, "CPU 0", 0.5, 12);
  await moves(() => page.keyboard.press("w"));
  await moves(() => page.keyboard.press("ArrowRight"));
  await page.mouse.move(x, y);
  await moves(() => page.mouse.wheel(0, -500).then(() => page.waitForTimeout(200)));
  await moves(() => page.mouse.down().then(() => page.mouse.move(x - 200, y)).then(() => page.mouse.up()));
  await page.keyboard.press("0");
  assert.equal(await textOf(page, "#window"), whole);

  await page.mouse.click(...(await pointOn(page, "CPU 0", 0.25, 1)));
  await page.keyboard.down("Shift");
  await page.mouse.click(...(await pointOn(page, "CPU 0", 0.75, 1)));
  const seconds = (text) => parseFloat(text) / (/^\S+ ms/.test(text) ? 1000 : 1);
  assert.ok(Math.abs(seconds(await textOf(page, "#distance")) / seconds(whole) - 0.5) < 0.01);
});

test("filters and the search keep trace-cmd's events, and a row moves the timeline", async (t) => {
  const report = traceCmd("-i", CRC);
  const all = timesIn(report).length.toLocaleString("en");
  const page = await view(t, CRC);
  assert.equal(await textOf(page, "#count"), `${all} events`);

  await page.fill("#event-filter", "main_L35");
  assert.equal(await textOf(page, "#count"), `125 of ${all} events`);
  await page.fill("#event-filter", "");
  await page.fill("#task-filter", "hog-83");
  assert.equal(await textOf(page, "#count"), `${report.match(/^ *hog-83 /gm).length} of ${all} events`);
  assert.deepEqual(await page.locator("#tracks .task:visible").allTextContents(), ["hog-83"]);
  await page.fill("#task-filter", "");

  const [, time, crc] = [...report.matchAll(/(\d+\.\d{9}): main_L35:.* (crc=\S+)/g)].at(-1);
  await page.locator("#timeline").focus();
  for (let i = 0; i < 12; i++) await page.keyboard.press("w");
  await page.fill("#search", crc.toUpperCase());
  assert.equal(await textOf(page, "#count"), `1 of ${all} events`);
  assert.equal(await page.locator("#rows .outside").count(), 1);
  await page.getByText(time).click();
  await painted(page);
  assert.equal(await page.locator("#rows .outside").count(), 0);
});

test("function_graph is a flame chart, reached through the slowest calls", async (t) => {
  const trace = corpus(t, "recorded/x86_64-graph-dd.dat");
  if (!trace) return;
  const page = await view(t, trace);
  await page.locator("#findings button", { hasText: "fsync" }).first().click();
  const label = await page.textContent("#tracks .found");
  const chain = [];
  for (let y = 8; y < 120; y += 15) chain.push(await tooltipOn(page, label, 0.5, y));
  assert.ok(chain.some((call) => call.startsWith("do_fsync\n96.34 ms")), chain.join("; "));
});

test("a latency trace shows its section's call chain", async (t) => {
  const trace = corpus(t, "recorded/x86_64-irqsoff-unloaded-module.dat");
  if (!trace) return;
  const page = await view(t, trace);
  assert.match(await page.textContent("#findings button"), /^50\.0[78] ms irq_test-121 on CPU 1/);
  assert.match(await tooltipOn(page, "irq_test-121", 0.5, 10), /^interrupts were off for 50\.0[78] ms/);
  assert.match(await tooltipOn(page, "irq_test-121", 0.5, 25), /^kthread_should_stop, 36109 calls/);
  await page.fill("#search", "kthread_should_stop");
  assert.match(await textOf(page, "#count"), /^36,109 of/);
});

test("lost events are hatched and counted", async (t) => {
  const trace = corpus(t, "recorded/x86_64-overrun.dat");
  if (!trace) return;
  const [, cpu, count] = /CPU:(\d+) \[(\d+) EVENTS DROPPED/.exec(traceCmd("-i", trace));
  const page = await view(t, trace);
  assert.match(await page.textContent("#findings .warning"), /Events were lost/);
  assert.match(await tooltipOn(page, `CPU ${cpu}`, 0.001, 5), new RegExp(`^${count} events lost`));
});

test("frequency and idle are counters", async (t) => {
  const trace = corpus(t, "public/dat/arm64-lisa-sched-load.dat");
  if (!trace) return;
  const [, kilohertz] = [...traceCmd("-i", trace).matchAll(/cpu_frequency: +state=(\d+) cpu_id=0/g)].at(-1);
  const page = await view(t, trace);
  assert.match(await tooltipOn(page, "CPU 0 frequency", 0.999, 10), new RegExp(`^${kilohertz / 1000} MHz`));
  assert.match(await tooltipOn(page, "CPU 0 idle", 0.5, 10), /^(idle state \d|awake)/);
});

test("a task's name stays text", async (t) => {
  const name = `</script><b>'"=1+1`;
  const plain = join(scratch, "plain.dat");
  tcmd("convert", "-i", CRC, "-o", plain, "--file-version", "6");
  // The table of task names is a length and then `pid name` lines; a line of the same length replaces some.
  const bytes = readFileSync(plain);
  const start = bytes.indexOf("83 hog\n");
  const line = `83 ${name}\n9999 `;
  assert.ok(start > 0);
  bytes.write(line.padEnd(bytes.indexOf("\n", start + line.length + 1) - start, "x"), start);
  writeFileSync(plain, bytes);

  const page = await view(t, plain);
  assert.ok((await page.locator("#tracks li").allTextContents()).includes(`${name}-83`));
  assert.ok((await page.textContent("#findings")).includes(`${name}-83`));
  await page.locator("#findings button").first().click();
  assert.ok((await tooltipOn(page, "CPU 0", 0.5, 12)).startsWith(`${name}-83`));
  assert.ok((await textOf(page, "#shares")).includes(name));
  await page.fill("#task-filter", name);
  assert.ok((await textOf(page, "#rows")).includes(`${name}-83`));
  assert.equal(await page.locator("b:not(#findings button > b), script:not([type=module])").count(), 0);
});
