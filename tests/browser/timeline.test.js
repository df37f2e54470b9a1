// What the timeline draws. The expected values are the corpus's README's, or follow from `report`'s events.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { corpus, fixture, open, scratch, tcmd } from "./support.js";
import {
  BOTH_WAYS,
  enter,
  eventsOf,
  fact,
  matchCount,
  paintedShare,
  pointOn,
  settled,
  shown,
  timestamp,
  tooltipOn,
  view,
} from "./timeline-page.js";

const CRC = fixture("x86_64-crc-with-hog.dat");
const AMDGPU = "public/dat/x86_64-4.11-amdgpu-gpuvis-tgid-option8.dat";
const nanosIn = (text) => Number(/([\d,]+) ns/.exec(text)[1].replaceAll(",", ""));

/** Each CPU's and each task's time on a CPU, from the switches alone. */
function runTimes(events) {
  const [start, end] = [events[0].ts, events.at(-1).ts];
  const [cpus, tasks, latest] = [new Map(), new Map(), new Map()];
  const add = (cpu, pid, time) =>
    pid > 0 && cpus.set(cpu, (cpus.get(cpu) ?? 0) + time) && tasks.set(pid, (tasks.get(pid) ?? 0) + time);
  for (const { ts, cpu, fields } of events.filter(({ event }) => event === "sched_switch")) {
    add(cpu, fields.prev_pid, ts - (latest.get(cpu)?.ts ?? start));
    latest.set(cpu, { ts, pid: fields.next_pid });
  }
  for (const [cpu, { ts, pid }] of latest) add(cpu, pid, end - ts);
  return { cpus, tasks, length: end - start };
}

test("a load is drawn by its share at any density of pixels", async (t) => {
  const trace = corpus(t, AMDGPU);
  if (!trace) return;
  const { cpus, length } = runTimes(eventsOf(trace, "--since", "+1.5s"));
  const file = fileURLToPath((await view(t, trace, "--since", "+1.5s")).url());
  for (const density of [0.5, 1.5, 2]) {
    const page = await settled(await open(t, file, density));
    for (const [cpu, busy] of cpus) {
      const drawn = await paintedShare(page, `CPU ${cpu}`, 7, 21);
      assert.ok(Math.abs(drawn - busy / length) < 0.04, `CPU ${cpu} at ${density}: ${drawn} for ${busy / length}`);
    }
  }
});

for (const [way, view] of BOTH_WAYS) {
  test(`zoomed out, a load is drawn by its share, and is counted to the nanosecond: ${way}`, async (t) => {
    const trace = corpus(t, AMDGPU);
    if (!trace) return;
    const { cpus, tasks, length } = runTimes(eventsOf(trace, "--since", "+1.5s"));
    const page = await view(t, trace, "--since", "+1.5s");
    for (const [cpu, busy] of cpus) {
      const drawn = await paintedShare(page, `CPU ${cpu}`, 7, 21);
      assert.ok(Math.abs(drawn - busy / length) < 0.02, `CPU ${cpu}: ${drawn} for ${busy / length}`);
      assert.equal(nanosIn(await fact(page, `CPU ${cpu}`)), busy);
    }
    const [pid, busy] = [...tasks].sort((a, b) => a[1] - b[1]).find(([, busy]) => busy > length * 0.004);
    await enter(page, "#task-filter", String(pid));
    const drawn = await paintedShare(page, await page.textContent("#tracks .task .name"), 7, 15, true);
    assert.ok(drawn > 0 && drawn < busy / length + 0.04, `${drawn} for ${busy / length}`);
  });

  test(`a loss is a finding, a hatched stretch and a row: ${way}`, async (t) => {
    const trace = corpus(t, "recorded/x86_64-overrun.dat");
    if (!trace) return;
    const [, cpu, count, time] = /CPU:(\d+) \[(\d+) EVENTS DROPPED.*\n.* (\d+\.\d{9}):/.exec(
      tcmd("report", "-t", "-i", trace),
    );
    const page = await view(t, trace);
    assert.equal(await matchCount(page), eventsOf(trace).length);
    assert.match(await tooltipOn(page, `CPU ${cpu}`, 0.002, 12), new RegExp(`^${count} events lost`));
    await page.getByText(`CPU ${cpu}: ${count} events lost before ${time}`).click();
    assert.equal(await fact(page, "B"), time);
    assert.equal(await shown(page, "#rows .lost"), `${time}${cpu}lost${count} events lost`);
  });

  test(`a latency trace shows its section's call chain: ${way}`, async (t) => {
    const trace = corpus(t, "recorded/x86_64-irqsoff-unloaded-module.dat");
    if (!trace) return;
    const page = await view(t, trace, "--since", "+1ms");
    assert.match(await page.textContent("#findings .warning"), /section is drawn whole/);
    assert.match(await page.textContent("#findings button"), /^50\.0[78] ms irq_test-121 on CPU 1/);
    assert.match(await tooltipOn(page, "irq_test-121", 0.5, 14), /^interrupts were off for 50\.0[78] ms/);
    await enter(page, "#search", "kthread_should_stop");
    assert.equal(await matchCount(page), 36109);
  });
}

test("a finding leads to its root cause, and nothing moves under the pointer", async (t) => {
  const hits = eventsOf(CRC, "-F", "main_L35").map(({ ts }) => ts);
  const [length, start] = hits
    .slice(1)
    .map((time, i) => [time - hits[i], hits[i]])
    .sort((a, b) => b[0] - a[0])[0];
  const page = await view(t, CRC);
  assert.match(await page.textContent("#findings"), /Slowest calls of crc32125 calls; median 1.8\d\d ms.*?42.37 ms/);
  const finding = page.locator("#findings h3:has-text('main_L35') ~ button").first();
  assert.match(await finding.textContent(), /preempted by hog-83/);

  await finding.dblclick();
  assert.equal(await fact(page, "A"), timestamp(start));
  assert.equal(await fact(page, "B"), timestamp(start + length));
  assert.equal(nanosIn(await fact(page, "Length")), length);
  assert.equal(await finding.getAttribute("aria-current"), "true");
  assert.match(await page.locator("#details .place").last().textContent(), /hog-83.*the root/);
  const [victim, root] = await page.locator("#tracks .found .name").allTextContents();
  assert.equal(root, "hog-83");
  assert.match(await tooltipOn(page, "CPU 0", 0.5, 18), /^hog-83\n/);
  assert.match(await tooltipOn(page, victim, 0.5, 14), /^runnable, preempted/);
  assert.match(await tooltipOn(page, victim, 0.5, 30), /^crc32\n/);

  await page.mouse.click(...(await pointOn(page, "CPU 0", 0.5, 18)));
  const from = await fact(page, "From", "#selection");
  const wakeup = eventsOf(CRC, "-F", "sched_wak.*: pid == 83", "--since", timestamp(start), "--until", from)[0];
  assert.match(await fact(page, "Woken by"), new RegExp(`at ${timestamp(wakeup.ts)}$`));
  assert.equal(await fact(page, "next_pid"), "83");
});

test("a CPU has its task before its first switch, and in a window without any", async (t) => {
  // The hog has CPU 0 from 18.2597 s, and its next event there is at 18.2935 s.
  for (const until of ["18.3", "18.29"]) {
    const page = await view(t, CRC, "--since", "18.26", "--until", until);
    assert.match(await tooltipOn(page, "CPU 0", 0.5, 18), /^hog-83\n/);
  }
});

test("a start that a full buffer lost is not guessed, and each marker has its own gaps", async (t) => {
  const trace = corpus(t, AMDGPU);
  if (!trace) return;
  const page = await view(t, trace);
  assert.match(await tooltipOn(page, "CPU 1", 0.1, 18), /^events may be missing/);
  const [, marker, gaps] = /hits of the marker “(.*?)”\d+ long of (\d+) gaps/.exec(await shown(page, "#findings"));
  assert.equal(
    Number(gaps),
    eventsOf(trace, "-F", "print").filter(({ fields }) => fields.buf.startsWith(marker)).length - 1,
  );
});

test("function_graph is a flame chart, whose calls have their stacks", async (t) => {
  const trace = corpus(t, "recorded/x86_64-graph-dd.dat");
  if (!trace) return;
  const page = await view(t, trace);
  await page.locator("#findings button", { hasText: "fsync" }).first().click();
  await page.mouse.click(...(await pointOn(page, await shown(page, "#tracks .found .name"), 0.5, 95)));
  assert.match(await shown(page, "#selection pre"), /96\.34 ms {2}do_fsync\n/);
});

test("an event has its stack as text", async (t) => {
  const trace = corpus(t, "recorded/x86_64-function-stack.dat");
  if (!trace) return;
  const stack = eventsOf(trace).find(({ event }) => event === "kernel_stack");
  const page = await view(t, trace);
  await enter(page, "#event-filter", "function");
  await page.locator("#rows tr").first().click();
  const text = await shown(page, "h3:text('Kernel stack') + pre");
  assert.deepEqual(
    [...text.matchAll(/=> (\S+)/g)].map(([, name]) => name),
    stack.symbols.caller,
  );
});

test("frequency and idle are lanes of their CPU", async (t) => {
  const trace = corpus(t, "public/dat/arm64-lisa-sched-load.dat");
  if (!trace) return;
  const { fields } = eventsOf(trace, "-F", "cpu_frequency: cpu_id == 0").at(-1);
  const page = await view(t, trace);
  const y = (caption) =>
    page
      .locator("#tracks .cpu i", { hasText: caption })
      .first()
      .evaluate(({ offsetTop }) => offsetTop + 5);
  assert.match(await tooltipOn(page, "CPU 0", 0.99, await y("frequency")), new RegExp(`^${fields.state / 1000} MHz`));
  assert.match(await tooltipOn(page, "CPU 0", 0.5, await y("idle")), /idle state \d/);
});

test("threads are grouped by process, and samples are drawn", async (t) => {
  const page = await view(t, fixture("x86_64-sched-threads.perf.data.gz"));
  const threads = await page.locator("#tracks .thread").count();
  assert.ok(threads > 1);
  await page.locator("#tracks .process button").first().click();
  assert.ok((await (await settled(page)).locator("#tracks .thread").count()) < threads);

  const profile = fixture("scripts/fp.perf.data");
  const samples = eventsOf(profile, "-F", "perf").filter(({ system }) => system === "perf");
  const sampled = await view(t, profile);
  const [{ comm, pid, fields }] = samples;
  assert.ok((await tooltipOn(sampled, `${comm}-${pid}`, 0.0005, 12)).includes(fields.symbol));
});

test("a task's name stays text, and a thread keeps its track under each of its names", async (t) => {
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
  await page.locator("#findings button").first().click();
  assert.ok((await tooltipOn(page, "CPU 0", 0.5, 18)).startsWith(`${name}-83`));
  for (const pane of ["#findings", "#details"]) assert.ok((await shown(page, pane)).includes(`${name}-83`));
  for (const typed of [name, "hog"]) {
    await enter(page, "#task-filter", typed);
    assert.equal(await matchCount(page), eventsOf(CRC, "--pid", "83").length);
    for (const pane of ["#tracks", "#rows"]) assert.ok((await shown(page, pane)).includes(`${name}-83`));
  }
  assert.equal(await page.locator("b:not(.place > b), script:not([type=module], [id^=part-])").count(), 0);
});

test("a page that was cut in copying says so", async (t) => {
  const file = join(scratch, "cut.html");
  tcmd("view", "-i", CRC, "-o", file);
  const whole = readFileSync(file);
  for (const length of [whole.length - 200, whole.indexOf("</script>") - 200]) {
    writeFileSync(file, whole.subarray(0, length));
    assert.match(await (await open(t, file)).innerText("body"), /cut short/);
  }
});
