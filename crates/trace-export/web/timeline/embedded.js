// Reads the parts that timeline/html.rs has put into the file, and filters them.

import { cellText } from "./blocks.js";
import { byId } from "./dom.js";
import { decodePieces, instants, splitLanes, within } from "./pieces.js";
import { LOST, cpuKey, isStack, taskKey } from "./trace.js";

/** @import { Blocks, Matches, Source } from "./blocks.js" */
/** @import { PieceReader, Pieces } from "./pieces.js" */
/** @import { Query } from "./query.js" */
/** @import { Kind, Lane } from "./trace.js" */

/**
 * @param {string} name
 * @returns {Response}
 */
function unpack(name) {
  const packed = atob(byId(`part-${name}`, HTMLScriptElement).text);
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip")));
}

/**
 * @param {(lane: Lane) => Pieces} load Gives a whole lane, and is asked once for each.
 * @returns {PieceReader}
 */
function wholeLanes(load) {
  /** @type {Map<Lane, Pieces>} */
  const loaded = new Map();
  return async (request) =>
    request.lanes.map((lane) => {
      const whole = loaded.get(lane) ?? load(lane);
      loaded.set(lane, whole);
      return within(whole, request);
    });
}

/**
 * What timeline/matches.rs does for the server.
 * @param {Query} query
 * @param {Blocks} blocks
 * @param {(blocksDone: number) => boolean} goOn
 * @returns {Promise<Matches>}
 */
async function matchHere({ keepsAll, tests, hides, pids, cpus, words }, blocks, goOn) {
  const { trace } = blocks;
  const patterns = words.map(({ pattern }) => new RegExp(pattern, "i"));
  /** @type {(id: number) => boolean} */
  const needsFields = (id) => typeof tests?.get(id) === "function" || words.some(({ field }) => field);
  /** @type {Map<number, boolean>} Whether each CPU's latest event passed, since its stack goes with it. */
  const latestPassed = new Map();
  /** @type {Map<number, number[]>} By track. */
  const ticks = new Map();
  /** @type {(key: number, time: number) => unknown} */
  const tick = (key, time) => ticks.get(key)?.push(time) ?? ticks.set(key, [time]);
  /** @type {Uint16Array[]} */
  const places = [];
  let events = 0;

  for (let block = 0; block < blocks.times.length && goOn(block); block++) {
    const heads = await blocks.heads(block);
    const texts = words.length ? await blocks.texts(block) : [];
    const fields = !keepsAll && heads.kinds.some(needsFields) ? await blocks.fields(block) : [];

    /** @type {(i: number, kind: Kind) => boolean} */
    const passesFilter = (i, kind) => {
      const [cpu, pid, test] = [heads.cpus[i], heads.pids[i], tests?.get(kind.id) ?? false];
      const comm = () => trace.tasks.get(pid)?.names[0] ?? "";
      const passes = hides !== (typeof test === "function" ? test({ cells: fields[i], cpu, pid, comm }) : test);
      if (isStack(kind)) return hides ? passes && latestPassed.get(cpu) !== false : passes || !!latestPassed.get(cpu);
      latestPassed.set(cpu, passes);
      return passes;
    };
    /** @type {(i: number, kind: Kind) => boolean} */
    const hasWords = (i, kind) =>
      words.every(({ pids, kinds, times, field }, word) => {
        const cell = field && fields[i][kind.fields.findIndex(([name]) => name === field)];
        return (
          pids.has(heads.pids[i]) ||
          kinds.has(kind.id) ||
          patterns[word].test(texts[i]) ||
          (times && times[0] <= heads.times[i] && heads.times[i] <= times[1]) ||
          (field && cell !== undefined && patterns[word].test(`${field}=${cellText(cell)}`))
        );
      });

    const kept = [];
    for (let i = 0; i < heads.times.length; i++) {
      const kind = /** @type {Kind} */ (trace.kinds.get(heads.kinds[i]));
      const isSelected = kind.id === LOST || ((!tests || passesFilter(i, kind)) && (!pids || pids.has(heads.pids[i])));
      if (!keepsAll && !(isSelected && (!cpus || cpus.has(heads.cpus[i])) && hasWords(i, kind))) continue;
      kept.push(i);
      if (kind.id === LOST) continue;
      events++;
      tick(cpuKey(heads.cpus[i]), heads.times[i]);
      if (kind.isNotable || !keepsAll) tick(taskKey(heads.pids[i]), heads.times[i]);
    }
    places.push(Uint16Array.from(kept));
  }
  return {
    events,
    counts: places.map(({ length }) => length),
    places: async (block) => places[block],
    ticks: wholeLanes(({ track }) => instants(ticks.get(track.key) ?? [])),
  };
}

/** @returns {Promise<Source>} */
export async function embeddedSource() {
  const lanes = splitLanes(await unpack("pieces").arrayBuffer());
  return {
    part: (name) => unpack(name).json(),
    pieces: wholeLanes(({ id }) => decodePieces(lanes.get(id))),
    match: matchHere,
    blocksKept: Infinity,
    typingPause: 150,
  };
}
