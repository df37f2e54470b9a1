// Times and values as text.

/** @import { Lane, Trace } from "./trace.js" */

/**
 * @param {number} nanos
 * @returns {[number, string]} The unit that suits it, in nanoseconds and by name.
 */
export function unitFor(nanos) {
  if (nanos >= 1e9) return [1e9, "s"];
  if (nanos >= 1e6) return [1e6, "ms"];
  return nanos >= 1e3 ? [1e3, "us"] : [1, "ns"];
}

/**
 * @param {number} nanos
 * @returns {string}
 */
export function durationText(nanos) {
  const [scale, unit] = unitFor(nanos);
  const value = nanos / scale;
  return `${scale === 1 || value >= 999.9 ? Math.round(value) : value.toPrecision(4)} ${unit}`;
}

/**
 * The trace's own timestamp, as `tcmd report -t` prints it.
 * @param {Trace} trace
 * @param {number} time
 * @returns {string}
 */
export function timestampText(trace, time) {
  const nanos = trace.originNanos + Math.round(time);
  const seconds = trace.originSeconds + Math.floor(nanos / 1e9);
  return `${seconds}.${String(nanos % 1e9).padStart(9, "0")}`;
}

/**
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {number} span
 * @returns {string}
 */
export function spanText(trace, lane, span) {
  const value = trace.spanValue[span];
  if (lane.kind === "frequency") return `${value / 1000} MHz`;
  if (lane.kind === "idle") return value === 0 ? "awake" : `idle state ${value - 1}`;
  return trace.labels[value];
}
