// The Firefox Profiler's own loader and call tree, through its command-line front, beside perf.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { fixture, scratch, tcmd } from "./support.js";

const PROFILER = createRequire(import.meta.url).resolve("@firefox-devtools/profiler-cli");

const input = (name) => [
  ...["-i", fixture(`scripts/${name}.perf.data`), "--symfs", fixture("scripts")],
  ...["--kallsyms", fixture("scripts/kallsyms")],
];

function perfScript(name, fields) {
  const args = ["script", "--force", "-G", "-F", fields, ...input(name)];
  const lines = execFileSync("perf-6.12", args, { encoding: "utf8" }).trim().split("\n");
  return lines.map((line) => line.trim().split(/\s+/));
}

/** Exports a recording and loads it. Gives a function that asks the profiler. */
function load(t, name, file) {
  const env = { ...process.env, PROFILER_CLI_SESSION_DIR: scratch, PROFILER_CLI_NO_SYMBOLICATE: "1" };
  const run = (...args) =>
    execFileSync(process.execPath, [PROFILER, ...args], { encoding: "utf8", env });
  tcmd("export", "--format", "firefox", "--no-inline", "-o", join(scratch, file), ...input(name));
  run("load", join(scratch, file));
  t.after(() => run("stop"));
  return (...args) => JSON.parse(run(...args, "--json"));
}

test("each track's functions have the samples or the periods that perf gives them", (t) => {
  const ask = load(t, "two-events", "profile.json.gz");
  const expected = {};
  for (const [tid, period, event, , symbol] of perfScript("two-events", "tid,period,event,ip,sym")) {
    const functions = (expected[`${tid} (${event.slice(0, -1)})`] ??= {});
    functions[symbol] = (functions[symbol] ?? 0) + (event.startsWith("cpu-clock") ? 1 : +period);
  }
  const found = {};
  for (const { tid, threadHandle, cpuMs } of ask("thread", "list").threads) {
    const { functions } = ask("thread", "functions", "--thread", threadHandle);
    found[tid] = Object.fromEntries(functions.map((it) => [it.name, it.selfSamples]));
    assert.equal(cpuMs > 0, tid.includes("cpu-clock"));
  }
  assert.deepEqual(found, expected);
});

test("callers hold their callees' samples", (t) => {
  const ask = load(t, "dwarf", "profile.json");
  const [{ threadHandle, tid }] = ask("thread", "list").threads;
  const { functions } = ask("thread", "functions", "--thread", threadHandle);
  const total = Object.fromEntries(functions.map((it) => [it.name, it.totalSamples]));
  const samples = perfScript("dwarf", "tid").filter(([thread]) => thread === tid).length;
  assert.deepEqual([total._start, total.heavy + total.light, total.work], Array(3).fill(samples));
});

test("each hit of a tracepoint is a marker", (t) => {
  const { threads } = load(t, "machine", "markers.json")("thread", "list");
  const expected = {};
  for (const [tid] of perfScript("machine", "tid")) expected[tid] = (expected[tid] ?? 0) + 1;
  assert.deepEqual(Object.fromEntries(threads.map((it) => [it.tid, it.markerCount])), expected);
});
