// Draws the lanes. What is narrower than two pixels is drawn by the share of each pixel that it fills.

import { Bars, rgbOf } from "./bars.js";
import { colour, colourOf } from "./colours.js";
import { RUNNING, SLEEPING } from "./trace.js";
import { pieceText } from "./words.js";

/** @import { Pieces } from "./pieces.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Strip } from "./tracks.js" */
/** @import { View } from "./view.js" */

/** @typedef {(pen: CanvasRenderingContext2D, scene: Scene, strip: Strip, pieces: Pieces) => void} Painter */

const NARROWEST = 2;
/** In pixels, so that the briefest run still shows. */
const LOWEST_BAR = 1;
/** A loss before a CPU's first event has no length, and must show all the same. */
export const LOSS_WIDTH = 10;
const LETTER_WIDTH = 6.2;

/** How much of each pixel is filled, and by which label mostly. */
export class Pixels {
  /** @param {number} width */
  constructor(width) {
    this.amounts = new Float64Array(width);
    this.labels = new Float64Array(width);
    /** By how much that label leads in a running vote. */
    this.leads = new Float64Array(width);
  }

  /**
   * Spreads `amount` evenly from `left` to `right`.
   * @param {number} left
   * @param {number} right
   * @param {number} amount
   * @param {number} label
   * @returns {void}
   */
  add(left, right, amount, label) {
    const { amounts, labels, leads } = this;
    const last = Math.min(Math.floor(right), amounts.length - 1);
    // The trace's last event lies on the right edge.
    const first = right === left && Math.round(left) === amounts.length ? last : Math.floor(left);
    for (let x = Math.max(first, 0); x <= last; x++) {
      const part = right > left ? (amount * (Math.min(right, x + 1) - Math.max(left, x))) / (right - left) : amount;
      amounts[x] += part;
      if (labels[x] === label) leads[x] += part;
      else if ((leads[x] -= part) <= 0) [labels[x], leads[x]] = [label, -leads[x]];
    }
  }

  /**
   * Adds up how many pieces there are.
   * @param {Pick<View, "start" | "grain">} view
   * @param {Pieces} pieces
   * @returns {this}
   */
  count({ start: origin, grain }, { start, end, count, label }) {
    for (let i = 0; i < start.length; i++)
      this.add((start[i] - origin) / grain, (end[i] - origin) / grain, count[i], label[i]);
    return this;
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} left
 * @param {number} right
 * @param {Strip} strip
 * @returns {void}
 */
function writeWithin(pen, text, left, right, { y, height }) {
  const room = Math.floor((right - left - 6) / LETTER_WIDTH);
  if (room < Math.min(text.length, 6) || height < 12) return;
  pen.fillStyle = colour("on-slice");
  pen.fillText(
    text.length > room ? `${text.slice(0, room - 1)}…` : text,
    left + 3,
    y + height / 2 + 0.5,
    right - left - 5,
  );
}

/** @type {Painter} */
function paintSlices(pen, { trace, view, query }, strip, pieces) {
  const { lane, y, height } = strip;
  const { start: origin, grain, width } = view;
  const wanted = lane.kind === "tasks" ? query.pids : null;
  const isStates = lane.kind === "states";
  /** @type {Pixels[]} From the bottom: a task's states, or the tasks that pass the filter and the others. */
  const layers = [];
  /** @type {Map<number, string>} */
  const fills = new Map();
  /** @type {(label: number) => string} */
  const fillOf = (label) => {
    if (!fills.has(label))
      fills.set(label, wanted?.has(label) === false ? colour("sleeping") : colourOf(trace, lane.kind, label));
    return fills.get(label) ?? "";
  };

  for (let i = 0; i < pieces.start.length; i++) {
    const left = (pieces.start[i] - origin) / grain;
    const right = (pieces.end[i] - origin) / grain;
    const label = pieces.label[i];
    if (pieces.count[i] > 1 || right - left < NARROWEST) {
      const layer = (layers[isStates ? label : Number(wanted?.has(label) === false)] ??= new Pixels(width));
      // A slice without a length still has to show.
      layer.add(left, right, (pieces.busy[i] || 1e-3) / grain, label);
      continue;
    }
    const [from, to] = [Math.max(left, -1), Math.min(right, width + 1)];
    pen.fillStyle = fillOf(label);
    pen.fillRect(from, y, to - from - (to - from > 12 && !isStates ? 0.5 : 0), height);
    if (to - from < 4 * LETTER_WIDTH || (isStates && label === SLEEPING)) continue;
    const text = pieceText(trace, lane, { label, value: pieces.value[i] });
    writeWithin(
      pen,
      isStates && label === RUNNING ? `${text} on CPU ${pieces.value[i]}` : text,
      Math.max(from, 0),
      to,
      strip,
    );
  }

  if (!layers.length) return;
  // A share is a bar's height where the lane shows a load, and else its strength.
  const isLoad = isStates || lane.kind === "tasks" || lane.kind === "idle";
  const bars = new Bars(width, height);
  for (const { amounts, labels } of layers.filter(Boolean)) {
    for (let x = 0, filling = NaN, rgb; x < width; x++) {
      if (!(amounts[x] > 0)) continue;
      if (!rgb || labels[x] !== filling) rgb = rgbOf(fillOf((filling = labels[x])));
      if (isLoad) bars.stack(x, Math.max(amounts[x] * height, LOWEST_BAR), rgb, 1);
      else bars.stack(x, height, rgb, Math.min(0.3 + 0.7 * amounts[x], 1));
    }
  }
  bars.draw(pen, y);
}

/** @type {Painter} */
function paintInstants(pen, { trace, view, query }, strip, pieces) {
  if (!pieces.start.length) return;
  const { lane, y, height } = strip;
  const { amounts, labels } = new Pixels(view.width).count(view, pieces);
  const isSamples = lane.kind === "samples";
  const isPlain = !isSamples && lane.track.kind === "cpu" && query.keepsAll;
  const ownColour = colour(isPlain ? "dim" : query.keepsAll ? "hit" : "accent");
  /** @type {(x: number) => string} */
  const colourAt = (x) => (isSamples ? colourOf(trace, lane.kind, labels[x]) : ownColour);
  const filled = [...amounts.keys()].filter((x) => amounts[x] > 0);

  if (!isPlain && filled.length < view.width / 10) {
    for (const x of filled) {
      pen.fillStyle = colourAt(x);
      if (isSamples) pen.fillRect(x, y + 1, 2, height - 1);
      else pen.fill(new Path2D(`M${x + 0.5} ${y + height + 1}l-3.5 -6h7z`));
    }
    return;
  }
  const bars = new Bars(view.width, height);
  for (const x of filled) {
    const opacity = isPlain ? Math.min(0.3 + Math.log10(1 + amounts[x]) / 6, 0.85) : 1;
    bars.stack(x, height - (isPlain ? 3 : 1), rgbOf(colourAt(x)), opacity);
  }
  bars.draw(pen, y);
}

/** @type {Painter} */
function paintCounter(pen, { trace, view }, strip, { start, end, label, value }) {
  const [low, high] = [value.reduce((a, b) => Math.min(a, b), 0), value.reduce((a, b) => Math.max(a, b), 1)];
  let drawnTo = -Infinity;
  for (let i = 0; i < start.length; i++) {
    const [left, right] = [
      Math.max(Math.round(view.xOf(start[i])), drawnTo, 0),
      Math.min(Math.round(view.xOf(end[i])), view.width),
    ];
    if (right <= left) continue;
    const bar = Math.max(((value[i] - low) / (high - low)) * strip.height, 1);
    pen.fillStyle = colour("counter");
    pen.fillRect(left, strip.y + strip.height - bar, (drawnTo = right) - left, bar);
    if (right - left > 60)
      writeWithin(pen, pieceText(trace, strip.lane, { label: label[i], value: value[i] }), left, right, strip);
  }
}

/** @type {Painter} */
function paintLosses(pen, { view }, { y, height }, { start, end }) {
  const [hatched, stripes] = [new Path2D(), new Path2D()];
  for (let i = 0; i < start.length; i++) {
    const [left, right] = [Math.max(view.xOf(start[i]), -LOSS_WIDTH), Math.min(view.xOf(end[i]), view.width + 1)];
    hatched.rect(left, y + 1, Math.max(right - left, LOSS_WIDTH), height - 3);
  }
  for (let x = -height; x < view.width; x += 6) stripes.addPath(new Path2D(`M${x} ${y + height}l${height} ${-height}`));
  pen.save();
  pen.fillStyle = pen.strokeStyle = colour("lost");
  pen.stroke(hatched);
  pen.clip(hatched);
  pen.stroke(stripes);
  pen.globalAlpha = 0.15;
  pen.fill(hatched);
  pen.restore();
}

/** @type {Partial<Record<Strip["lane"]["kind"], Painter>>} */
const PAINTERS = { events: paintInstants, samples: paintInstants, counter: paintCounter, lost: paintLosses };

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Scene} scene
 * @returns {void}
 */
export function paintLanes(pen, scene) {
  const { view, tracks } = scene;
  for (const isPinned of [false, true]) {
    if (isPinned) pen.clearRect(0, 0, view.width, tracks.pinnedHeight);
    for (const [band, y] of tracks.inSight) {
      if (tracks.pins.has(band.key) !== isPinned) continue;
      pen.fillStyle = colour("wash");
      if (!band.track) pen.fillRect(0, y, view.width, band.height);
      pen.fillStyle = colour(isPinned && y + band.height === tracks.pinnedHeight ? "accent" : "faint-line");
      pen.fillRect(0, y + band.height - 1, view.width, 1);
    }
    for (const strip of tracks.strips.filter((strip) => strip.isPinned === isPinned)) {
      (PAINTERS[strip.lane.kind] ?? paintSlices)(pen, scene, strip, scene.drawn(strip.lane));
    }
  }
}
