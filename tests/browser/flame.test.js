import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { corpus, open, scratch, tcmd } from "./support.js";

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
