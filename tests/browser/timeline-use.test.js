// The timeline's filters and controls. The expected counts are `tcmd report`'s.

import assert from "node:assert/strict";
import { test } from "node:test";
import { corpus, fixture, tcmd } from "./support.js";
import {
  BOTH_WAYS,
  enter,
  eventsOf,
  fact,
  matchCount,
  pointOn,
  settled,
  shown,
  timestamp,
  view,
} from "./timeline-page.js";

const CRC = fixture("x86_64-crc-with-hog.dat");
const FILTERS = [
  "crc32",
  "sched:sched_switch",
  "sched/sched_wak.*, main_L35",
  "*_return",
  "SCHED",
  "sched:sched_switch: next_pid == 83",
  'sched_switch: prev_state == 0 && (next_comm ~ "h[!x]g*" || COMM != "crc_random")',
  "sched_switch: prev_state & 1 == 1 && !next_pid",
  'sched: next_comm =~ "^HOG" || comm !~ "o" || CPU > 0',
  ".*: -pid * 2 + 0x10 < ~0 << 6 && pid % 010 != 1.5",
  'main_L35: __probe_ip > 4096 && COMM == "crc_random"',
  "sched: common_pid == 83 || common_pid < 1",
  "sched_switch: prev_comm == next_comm || prev_prio / 7 >= 17",
];

for (const [way, view] of BOTH_WAYS) {
  test(`the filters and the search keep report's events: ${way}`, async (t) => {
    const events = eventsOf(CRC);
    const page = await view(t, CRC);
    const counts = async (box, text, expected) => {
      await enter(page, box, text);
      assert.equal(await matchCount(page), expected.length, `${text} ${await page.textContent("#problem")}`);
    };
    assert.equal(await matchCount(page), events.length);
    for (const filter of FILTERS) await counts("#event-filter", filter, eventsOf(CRC, "-F", filter));
    await counts(
      "#event-filter",
      "!sched_switch: next_pid > 0",
      eventsOf(CRC, "-v", "-F", "sched_switch: next_pid > 0"),
    );
    for (const [filter, problem] of [
      ["crc3", /No event/],
      ["sched_switch: next_pid = 1", /== to compare/],
      ["sched_switch: next_comm == hog", /no field “hog”/],
    ]) {
      await enter(page, "#event-filter", filter);
      assert.match(await page.textContent("#problem"), problem);
    }
    await enter(page, "#event-filter", "");

    await counts("#task-filter", "hog", eventsOf(CRC, "--comm", "hog"));
    assert.deepEqual(await page.locator("#tracks .task .name").allTextContents(), ["hog-83"]);
    await counts(
      "#task-filter",
      "!hog-83, 0",
      events.filter(({ pid }) => pid !== 83 && pid !== 0),
    );
    await enter(page, "#task-filter", "");
    await counts("#cpu-filter", "1", eventsOf(CRC, "--cpu", "1"));
    await enter(page, "#cpu-filter", "");

    await counts(
      "#search",
      "next_pid=83",
      events.filter(({ fields }) => fields.next_pid === 83),
    );
    await counts(
      "#search",
      "next_pid=8",
      events.filter(({ fields }) => fields.next_pid === 8),
    );
    const lines = tcmd("report", "-i", CRC).split("\n");
    await counts(
      "#search",
      "HOG sched_switch",
      lines.filter((line) => line.includes("hog") && line.includes("sched_switch")),
    );
    for (const line of lines.slice(100, 102)) {
      const [time] = /\d+\.\d{6}:/.exec(line);
      await counts(
        "#search",
        time.slice(0, -1),
        lines.filter((line) => line.includes(time)),
      );
    }
  });

  test(`a stack goes with its event, and the table reaches the last row: ${way}`, async (t) => {
    const trace = corpus(t, "public/dat/x86_64-5.15-v7-zstd-stacks.dat");
    if (!trace) return;
    const events = eventsOf(trace);
    const name = events.find(({ system }) => system !== "ftrace").event;
    const page = await view(t, trace);
    await page.press("#scroller", "End");
    assert.equal(await fact(page, "Time"), timestamp(events.at(-1).ts));
    await enter(page, "#event-filter", name);
    assert.equal(await matchCount(page), eventsOf(trace, "-F", name).length);
    await enter(page, "#event-filter", `!${name}`);
    assert.equal(await matchCount(page), eventsOf(trace, "-v", "-F", name).length);
  });
}

test("the search steps from match to match, and keeps its row when it is cleared", async (t) => {
  const times = eventsOf(CRC, "-F", "sched_switch: next_pid == 83").map(({ ts }) => timestamp(ts));
  const page = await view(t, CRC);
  await page.keyboard.press("/");
  await page.keyboard.type("next_pid=83");
  for (const [key, index] of [
    ["Enter", 0],
    ["ArrowDown", 1],
    ["Enter", 2],
    ["Shift+Enter", 1],
    ["Escape", 1],
    ["p", 0],
    ["p", -1],
  ]) {
    await page.keyboard.press(key);
    assert.equal(await fact(page, "Time"), times.at(index), key);
  }
  await page.fill("#search", "");
  assert.ok((await shown(page, "#rows [aria-current]")).startsWith(times.at(-1)));
  assert.doesNotMatch(await shown(page, "#count"), / of /);
});

test("the mouse and the keys zoom, pan and measure", async (t) => {
  const page = await view(t, CRC);
  const whole = await shown(page, "#window");
  const moves = async (action) => {
    const before = await shown(page, "#window");
    await action();
    await page.waitForFunction((before) => document.querySelector("#window").textContent !== before, before);
  };
  const drag = async (from, to) => {
    await page.mouse.move(...from);
    await page.mouse.down();
    await page.mouse.move(...to);
    await page.mouse.up();
  };
  const [left, right] = [await pointOn(page, "CPU 0", 0.25, 31), await pointOn(page, "CPU 0", 0.75, 31)];
  await moves(() => page.keyboard.press("w"));
  await moves(() => page.keyboard.press("ArrowRight"));
  await moves(() => page.mouse.move(...left).then(() => page.mouse.wheel(0, -500)));
  await moves(() => drag(right, left));
  await page.keyboard.press("0");
  assert.equal(await shown(page, "#window"), whole);

  await page.keyboard.down("Shift");
  await drag(left, right);
  const [a, b] = [await fact(page, "A"), await fact(page, "B")];
  const events = eventsOf(CRC);
  assert.ok(Math.abs(((b - a) * 1e9) / (events.at(-1).ts - events[0].ts) - 0.5) < 0.01);
  assert.equal(await fact(page, "Events"), eventsOf(CRC, "--since", a, "--until", b).length.toLocaleString("en"));
});

test("reload and Back keep the view", async (t) => {
  const page = await view(t, CRC);
  const look = async () => {
    const texts = await Promise.all(
      ["#window", "#count", "#details", "#tracks .pinned"].map((part) => shown(page, part)),
    );
    return [...texts, await page.inputValue("#event-filter"), await page.getAttribute("html", "data-theme")];
  };
  await page.getByLabel("Pin CPU 1").click();
  await page.click("#theme");
  await page.locator("#findings button").first().click();
  await page.mouse.click(...(await pointOn(page, "CPU 0", 0.5, 18)));
  await enter(page, "#event-filter", "crc32");
  const before = await look();
  assert.equal(before.at(-1), "dark");
  await page.reload();
  assert.deepEqual(await look(), before);
  await enter(page, "#event-filter", "main_L35");
  await page.locator("#findings button").nth(1).click();
  await settled(page);
  await page.goBack();
  await page.goBack();
  assert.deepEqual(await look(), before);
});

test("at 800 pixels every pane is usable, and panes fold", async (t) => {
  const page = await view(t, CRC);
  await page.setViewportSize({ width: 800, height: 800 });
  await settled(page);
  for (const part of ["#lanes", "#findings", "#details", "#scroller", "#event-filter", "#search"]) {
    const { x, y, width, height } = await page.locator(part).boundingBox();
    assert.ok(width > 150 && height > 20 && x + width <= 800 && y + height <= 800, part);
  }
  assert.ok((await page.locator("#table th:last-child").boundingBox()).x < 500);
  const { height } = await page.locator("#lanes").boundingBox();
  await page.click("#fold-lower");
  assert.ok((await (await settled(page)).locator("#lanes").boundingBox()).height > height + 300);
});

test("on a phone the figures keep their names", async (t) => {
  const page = await view(t, CRC);
  await page.setViewportSize({ width: 400, height: 800 });
  await settled(page);
  assert.ok((await page.locator("#details .figures td").first().boundingBox()).width > 60);
});
