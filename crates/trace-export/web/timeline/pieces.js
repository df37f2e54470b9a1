// What a lane is made of: slices, instants, and sums of those that are too small to tell apart.
// timeline/piece.rs describes them and their bytes.

import { bisect } from "./trace.js";

/** @import { Lane } from "./trace.js" */

/**
 * @typedef {{start: number, end: number, label: number, value: number, busy: number, count: number}} Piece
 * @typedef {Record<keyof Piece, Float64Array>} Pieces
 * @typedef {{lanes: Lane[], start: number, end: number, grain: number | null}} PieceRequest
 *   The grain is the time within which pieces may be summed; `null` asks only for true totals.
 * @typedef {(request: PieceRequest) => Promise<Pieces[]>} PieceReader Gives each lane's, in their order.
 */

/**
 * @param {(name: keyof Piece) => Float64Array} column
 * @returns {Pieces}
 */
function piecesOf(column) {
  const [start, end, label] = [column("start"), column("end"), column("label")];
  return { start, end, label, value: column("value"), busy: column("busy"), count: column("count") };
}

/** @type {(pieces: Pieces, index: number) => Piece} */
export const pieceAt = ({ start, end, label, value, busy, count }, i) => ({
  start: start[i],
  end: end[i],
  label: label[i],
  value: value[i],
  busy: busy[i],
  count: count[i],
});

/** @type {(pieces: Pieces) => Piece[]} */
export const listOf = (pieces) => Array.from(pieces.start, (_, i) => pieceAt(pieces, i));

/** Reads numbers, which come in groups of four after their sizes. */
class NumberReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
    this.sizes = 0;
  }

  beginGroup() {
    this.sizes = this.bytes[this.at++] | (this.bytes[this.at++] << 8);
  }

  /** @returns {number} */
  next() {
    let number = 0;
    for (let left = this.sizes & 15, scale = 1; left > 0; left--, scale *= 256) number += this.bytes[this.at++] * scale;
    this.sizes >>= 4;
    return number;
  }

  /** @returns {number} */
  nextSigned() {
    const number = this.next();
    return number % 2 ? -(number + 1) / 2 : number / 2;
  }
}

/**
 * @param {ArrayBuffer} answer
 * @returns {Map<number, Uint8Array>} Each lane's bytes.
 */
export function splitLanes(answer) {
  const [numbers, lanes] = [new NumberReader(new Uint8Array(answer)), new Map()];
  while (numbers.at < answer.byteLength) {
    numbers.beginGroup();
    const [lane, size] = [numbers.next(), numbers.next()];
    lanes.set(lane, numbers.bytes.subarray(numbers.at, (numbers.at += size)));
  }
  return lanes;
}

/**
 * @param {Uint8Array} bytes
 * @returns {Pieces}
 */
export function decodePieces(bytes = new Uint8Array()) {
  const [numbers, pieces] = [new NumberReader(bytes), piecesOf(() => new Float64Array(bytes.length >> 1))];
  let i = 0;
  for (let end = 0; numbers.at < bytes.length; i++) {
    numbers.beginGroup();
    pieces.start[i] = end + numbers.nextSigned();
    const [length, label] = [numbers.next(), numbers.next()];
    pieces.end[i] = end = pieces.start[i] + length;
    pieces.label[i] = Math.floor(label / 2);
    pieces.value[i] = numbers.nextSigned();
    const isSum = label % 2 === 1;
    if (isSum) numbers.beginGroup();
    pieces.busy[i] = isSum ? numbers.next() : length;
    pieces.count[i] = isSum ? numbers.next() : 1;
  }
  return piecesOf((name) => pieces[name].slice(0, i));
}

/**
 * @param {number[]} times
 * @returns {Pieces}
 */
export function instants(times) {
  const [start, zeros] = [Float64Array.from(times), new Float64Array(times.length)];
  return { start, end: start, label: zeros, value: zeros, busy: zeros, count: zeros.map(() => 1) };
}

/**
 * Those of a whole lane that touch a time.
 * @param {Pieces} pieces
 * @param {{start: number, end: number}} time
 * @returns {Pieces}
 */
export function within(pieces, { start, end }) {
  const first = bisect(pieces.end.length, (i) => pieces.end[i] >= start);
  const past = bisect(pieces.end.length, (i) => pieces.start[i] > end);
  return piecesOf((name) => pieces[name].subarray(first, past));
}

/**
 * Each label's time and count between two times, the one with most first.
 * @param {Pieces[]} lanes
 * @param {number} from
 * @param {number} until
 * @returns {{label: number, busy: number, count: number}[]}
 */
export function totals(lanes, from, until) {
  /** @type {Map<number, {label: number, busy: number, count: number}>} */
  const sums = new Map();
  for (const { start, end, label, busy, count } of lanes) {
    for (let i = 0; i < start.length; i++) {
      const [length, inside] = [end[i] - start[i], Math.min(end[i], until) - Math.max(start[i], from)];
      if (inside < 0 || (inside === 0 && length > 0)) continue;
      const sum = sums.get(label[i]) ?? { label: label[i], busy: 0, count: 0 };
      sums.set(label[i], sum);
      sum.busy += length && Math.round(busy[i] * (inside / length));
      sum.count += count[i];
    }
  }
  return [...sums.values()].sort((a, b) => b.busy - a.busy || b.count - a.count);
}
