// Which events and tasks the user wants to see.

/** @import { Trace } from "./trace.js" */

/**
 * @param {string} pattern Plain text or a regular expression; commas part alternatives.
 * @returns {(name: string) => boolean}
 */
export function nameMatcher(pattern) {
  const parts = pattern.split(",").map((part) => part.trim().toLowerCase()).filter(Boolean);
  if (parts.length === 0) return () => true;
  /** @type {(name: string) => boolean} */
  const isPlainMatch = (name) => parts.some((part) => name.toLowerCase().includes(part));
  try {
    const expression = new RegExp(pattern, "i");
    return (name) => isPlainMatch(name) || expression.test(name);
  } catch {
    return isPlainMatch;
  }
}

/** One character a byte, so that a match's index is its offset in the text column. */
const bytewise = new TextDecoder("latin1");

export class Filter {
  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    /** @type {string | null} Decoded at the first search. */
    this.haystack = null;
    this.wantsTask = nameMatcher("");
    /** @type {Uint32Array} The events that pass, in order. */
    this.events = new Uint32Array();
    /** @type {number[][]} For each track, those that are marked on it. */
    this.marks = [];
    this.apply("", "", "");
  }

  /**
   * @param {string} taskPattern
   * @param {string} eventPattern
   * @param {string} words
   * @returns {void}
   */
  apply(taskPattern, eventPattern, words) {
    const { tasks, kinds, tracks, eventTask, eventKind, eventCpu } = this.trace;
    this.wantsTask = nameMatcher(taskPattern);
    const wantsKind = nameMatcher(eventPattern);
    const taskPasses = tasks.map((task) => this.wantsTask(task.name));
    const kindPasses = kinds.map((kind) => wantsKind(kind.name));
    const isFound = words === "" ? null : this.search(words);
    const cpuTracks = new Map(tracks.map((track, index) => [track.cpu, index]));
    const events = new Uint32Array(eventTask.length);
    let count = 0;
    this.marks = tracks.map(() => []);
    for (let event = 0; event < events.length; event++) {
      const [task, kind] = [eventTask[event], eventKind[event]];
      if (!taskPasses[task] || !kindPasses[kind] || isFound?.[event] === 0) continue;
      events[count++] = event;
      this.marks[cpuTracks.get(eventCpu[event]) ?? -1]?.push(event);
      if (kinds[kind].notable) this.marks[tasks[task].track]?.push(event);
    }
    this.events = events.subarray(0, count);
  }

  /**
   * @param {string} words
   * @returns {Uint8Array} 1 for each event whose task, name or text holds the words.
   */
  search(words) {
    const { tasks, kinds, eventTask, eventKind, textEnd, text } = this.trace;
    /** @type {(item: {name: string}) => boolean} */
    const isNamed = ({ name }) => name.toLowerCase().includes(words.toLowerCase());
    const [taskIsNamed, kindIsNamed] = [tasks.map(isNamed), kinds.map(isNamed)];
    this.haystack ??= bytewise.decode(text);
    const literal = bytewise.decode(new TextEncoder().encode(words));
    const needle = new RegExp(literal.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
    const found = new Uint8Array(textEnd.length);
    let match = needle.exec(this.haystack);
    for (let event = 0; event < found.length; event++) {
      const isInText = match !== null && match.index < textEnd[event];
      found[event] = Number(isInText || taskIsNamed[eventTask[event]] || kindIsNamed[eventKind[event]]);
      if (isInText) {
        needle.lastIndex = textEnd[event];
        match = needle.exec(this.haystack);
      }
    }
    return found;
  }
}
