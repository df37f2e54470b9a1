// The trace, unpacked from the columns that timeline/columns.rs writes into the page.
// Times are nanoseconds since the trace's first event.

import { byId } from "./dom.js";

/**
 * A row of spans that do not overlap: those from `first` up to `end` in the span columns.
 * @typedef {object} Lane
 * @property {"tasks" | "softirqs" | "irqs" | "states" | "calls" | "lost" | "frequency" | "idle"} kind
 * @property {number} first
 * @property {number} end
 */

/**
 * @typedef {object} Index
 * @property {number} originSeconds
 * @property {number} originNanos
 * @property {number} length
 * @property {string[]} labels
 * @property {{name: string, notable: boolean}[]} kinds
 * @property {{name: string, track: number}[]} tasks
 * @property {{cpu: number | null, lanes: Lane[]}[]} tracks In the order of the page's list.
 */

/**
 * @typedef {object} Columns
 * @property {Float64Array} eventTime
 * @property {Uint32Array} eventCpu
 * @property {Uint32Array} eventTask
 * @property {Uint32Array} eventKind
 * @property {Uint32Array} textEnd
 * @property {Uint8Array} text
 * @property {Float64Array} spanStart
 * @property {Float64Array} spanEnd
 * @property {Uint32Array} spanValue A label's index, or a counter's value.
 */

/** @typedef {Index & Columns} Trace */

const utf8 = new TextDecoder();

/**
 * @param {string} name
 * @returns {Promise<ArrayBuffer>}
 */
function unpack(name) {
  const holder = byId(`column-${name}`, HTMLScriptElement);
  const packed = atob(holder.text);
  holder.remove();
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  const source = /** @type {ReadableStream} */ (new Response(bytes).body);
  return new Response(source.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

/**
 * @template {Float64Array | Uint32Array} T
 * @param {T} steps
 * @returns {T}
 */
function runningTotals(steps) {
  for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
  return steps;
}

/** @returns {Promise<Trace>} */
export async function loadTrace() {
  /** @type {(name: string) => Promise<Float64Array>} */
  const times = async (name) => new Float64Array(await unpack(name));
  /** @type {(name: string) => Promise<Uint32Array>} */
  const numbers = async (name) => new Uint32Array(await unpack(name));
  const spanStart = runningTotals(await times("span-step"));
  return {
    .../** @type {Index} */ (JSON.parse(utf8.decode(await unpack("index")))),
    eventTime: runningTotals(await times("event-step")),
    eventCpu: await numbers("event-cpu"),
    eventTask: await numbers("event-task"),
    eventKind: await numbers("event-kind"),
    textEnd: runningTotals(await numbers("text-length")),
    text: new Uint8Array(await unpack("text")),
    spanStart,
    spanEnd: (await times("span-length")).map((length, i) => spanStart[i] + length),
    spanValue: await numbers("span-value"),
  };
}

/**
 * @param {Trace} trace
 * @param {number} event
 * @returns {string}
 */
export function eventText(trace, event) {
  return utf8.decode(trace.text.subarray(trace.textEnd[event - 1] ?? 0, trace.textEnd[event] - 1));
}

/**
 * The first of `low..high` for which `isPast` holds, which then holds for all the rest.
 * @param {number} low
 * @param {number} high
 * @param {(index: number) => boolean} isPast
 * @returns {number}
 */
export function bisect(low, high, isPast) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * The place in `events` of the first one at or after `time`.
 * @param {Trace} trace
 * @param {ArrayLike<number>} events
 * @param {number} time
 * @returns {number}
 */
export function firstEventFrom(trace, events, time) {
  return bisect(0, events.length, (i) => trace.eventTime[events[i]] >= time);
}

/**
 * The lane's first span that ends at or after `time`, or `lane.end`.
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {number} time
 * @returns {number}
 */
export function firstSpanReaching(trace, lane, time) {
  return bisect(lane.first, lane.end, (i) => trace.spanEnd[i] >= time);
}
