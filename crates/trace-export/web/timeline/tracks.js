// The list of tracks: each one's height, and where its lanes lie in it.

import { byId } from "./dom.js";

/** @import { Lane, Trace } from "./trace.js" */

/**
 * A lane, or with `null` the marks of the track's events, and its place in the track.
 * @typedef {{lane: Lane | null, top: number, height: number}} Strip
 */

/** @typedef {{index: number, element: HTMLElement, isCpu: boolean, strips: Strip[]}} Track */

const CALL_HEIGHT = 15;

/**
 * @param {Lane[]} lanes
 * @param {number} marksHeight
 * @param {boolean} showsCalls
 * @returns {[Strip[], number]} The strips in painting order, and the track's height.
 */
function stackLanes(lanes, marksHeight, showsCalls) {
  /** @type {Strip[]} */
  const strips = [];
  let top = 3;
  /** @type {(height: number, ...kinds: Lane["kind"][]) => void} */
  const row = (height, ...kinds) => {
    const inRow = lanes.filter((lane) => kinds.includes(lane.kind));
    strips.push(...inRow.map((lane) => ({ lane, top, height })));
    if (inRow.length > 0) top += height + 1;
  };
  row(20, "tasks");
  row(13, "softirqs", "irqs");
  row(17, "states");
  row(24, "frequency", "idle");
  if (marksHeight > 0) strips.push({ lane: null, top, height: marksHeight });
  top += marksHeight;
  for (const lane of lanes.filter(({ kind }) => kind === "calls")) {
    strips.push({ lane, top, height: CALL_HEIGHT - 1 });
    top += CALL_HEIGHT;
    if (!showsCalls) break;
  }
  const height = Math.max(top + 3, 25);
  strips.push(...lanes.filter(({ kind }) => kind === "lost").map((lane) => ({ lane, top: 0, height })));
  return [strips, height];
}

export class Tracks {
  /**
   * @param {Trace} trace
   * @param {number[][]} marks Each track's, unfiltered.
   * @param {() => void} repaint
   */
  constructor(trace, marks, repaint) {
    this.trace = trace;
    this.repaint = repaint;
    this.hasMarks = marks.map((events) => events.length > 0);
    this.list = byId("tracks", HTMLElement);
    this.list.addEventListener("scroll", repaint);
    /** @type {Track[]} */
    this.all = [...this.list.querySelectorAll("li")].map((element, index) => {
      return { index, element, isCpu: trace.tracks[index].cpu !== null, strips: [] };
    });
    for (const track of this.all) {
      const toggle = track.element.querySelector("button");
      this.layOut(track, toggle?.ariaExpanded === "true");
      toggle?.addEventListener("click", () => this.layOut(track, toggle.ariaExpanded !== "true"));
    }
  }

  /**
   * @param {Track} track
   * @param {boolean} showsCalls
   * @returns {void}
   */
  layOut(track, showsCalls) {
    const marksHeight = this.hasMarks[track.index] ? (track.isCpu ? 7 : 14) : 0;
    const [strips, height] = stackLanes(this.trace.tracks[track.index].lanes, marksHeight, showsCalls);
    track.strips = strips;
    track.element.style.height = `${height}px`;
    track.element.querySelector("button")?.setAttribute("aria-expanded", String(showsCalls));
    this.repaint();
  }

  /**
   * @param {(name: string) => boolean} wantsTask
   * @returns {void}
   */
  keepTasks(wantsTask) {
    for (const { element } of this.all) {
      element.hidden = element.classList.contains("task") && !wantsTask(element.textContent ?? "");
    }
  }

  /**
   * Opens a track, tints it and scrolls to it.
   * @param {number} index
   * @returns {void}
   */
  reveal(index) {
    for (const track of this.all) track.element.classList.toggle("found", track.index === index);
    const track = this.all[index];
    if (!track) return;
    track.element.hidden = false;
    this.layOut(track, true);
    const isTall = track.element.offsetHeight > this.list.clientHeight;
    track.element.scrollIntoView({ block: isTall ? "start" : "nearest" });
  }

  /** @returns {{track: Track, top: number}[]} The tracks in sight, with their tops on the canvas. */
  inSight() {
    const { scrollTop, clientHeight } = this.list;
    return this.all
      .map((track) => ({ track, top: track.element.offsetTop - scrollTop }))
      .filter(({ track, top }) => !track.element.hidden && top < clientHeight && top + track.element.offsetHeight > 0);
  }
}
