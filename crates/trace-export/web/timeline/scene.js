// All that the page's parts share, and the steps that change several of them.

import { Blocks, RowList } from "./blocks.js";
import { oneAtATime } from "./dom.js";
import { instants, listOf } from "./pieces.js";
import { parseQuery } from "./query.js";
import { RUNNING, WOKEN, lanesOf, taskKey } from "./trace.js";
import { Tracks } from "./tracks.js";
import { View } from "./view.js";

/** @import { Source, TraceEvent } from "./blocks.js" */
/** @import { Piece, PieceRequest, Pieces } from "./pieces.js" */
/** @import { Lane, Place, Trace } from "./trace.js" */

/** The milliseconds for which a frame waits for its pieces, before it is drawn with the last ones. */
const PATIENCE = 30;

export class Scene {
  /** @type {(() => void)[]} Called once a frame after a change. */
  painters = [];
  /** @type {(() => void)[]} The same, for those that need no pieces and so do not wait for them. */
  earlyPainters = [];
  /** @type {Map<Lane, Pieces>} Those of the lanes in sight. */
  #drawn = new Map();
  /** @type {unknown[]} What they were read for. */
  #drawnFor = [];
  /** In milliseconds. A frame of old pieces holds up the new ones, so a slow one is put off. */
  #lastPaintTime = 0;

  /**
   * @param {Trace} trace
   * @param {Source} source
   */
  constructor(trace, source) {
    this.trace = trace;
    this.source = source;
    this.blocks = new Blocks(trace, source);
    this.view = new View(trace.overview.length, () => this.repaint());
    this.tracks = new Tracks(this);
    this.query = parseQuery(trace, { events: "", tasks: "", cpus: "", search: "" });
    this.rows = new RowList({
      events: 0,
      counts: [],
      places: async () => [],
      ticks: async ({ lanes }) => lanes.map(() => instants([])),
    });
  }

  repaint = oneAtATime(async () => {
    await new Promise(requestAnimationFrame);
    this.tracks.place();
    const reading = this.#readLanes();
    for (const paint of this.earlyPainters) paint();
    const patience = PATIENCE + 2 * this.#lastPaintTime;
    const isLate = await Promise.race([reading, new Promise((done) => setTimeout(done, patience, true))]);
    if (isLate) this.#paint();
    await reading;
    this.#paint();
  });

  #paint() {
    const start = performance.now();
    for (const paint of this.painters) paint();
    this.#lastPaintTime = performance.now() - start;
  }

  async #readLanes() {
    const { start, end, grain } = this.view;
    const lanes = this.tracks.strips.map(({ lane }) => lane);
    const wanted = [start, end, grain, this.rows, lanes.map(({ id }) => id).join()];
    if (wanted.every((part, i) => part === this.#drawnFor[i])) return;
    this.#drawn = await this.read({ lanes, start, end, grain });
    this.#drawnFor = wanted;
  }

  /**
   * @param {Lane} lane
   * @returns {Pieces}
   */
  drawn(lane) {
    return this.#drawn.get(lane) ?? instants([]);
  }

  /**
   * @param {PieceRequest} request
   * @returns {Promise<Map<Lane, Pieces>>}
   */
  async read(request) {
    const [ticks, others] = [true, false].map((isTicks) =>
      request.lanes.filter(({ kind }) => (kind === "events") === isTicks),
    );
    const answers = await Promise.all([
      ticks.length ? this.rows.matches.ticks({ ...request, lanes: ticks }) : [],
      others.length ? this.source.pieces({ ...request, lanes: others }) : [],
    ]);
    const pieces = answers.flat();
    return new Map([...ticks, ...others].map((lane, i) => [lane, pieces[i]]));
  }

  /**
   * The slices and instants themselves, with none summed.
   * @param {Lane[]} lanes
   * @param {number} start
   * @param {number} end
   * @returns {Promise<{lane: Lane, piece: Piece}[]>}
   */
  async slices(lanes, start, end = start) {
    const read = await this.read({ lanes, start, end, grain: 0 });
    return [...read].flatMap(([lane, pieces]) => listOf(pieces).map((piece) => ({ lane, piece })));
  }

  /**
   * The event of a tick, or the one that began a slice.
   * @param {Lane} lane
   * @param {number} time
   * @returns {Promise<TraceEvent | null>}
   */
  async eventOn({ track }, time) {
    const events = await this.blocks.eventsAt(time);
    const own = events.filter(({ cpu, pid }) => (track.kind === "cpu" ? cpu : pid) === track.number);
    for (const event of own) {
      const position = await this.rows.positionFrom(event.row);
      if (position < this.rows.length && (await this.rows.rowAt(position)) === event.row) return event;
    }
    return own[0] ?? events[0] ?? null;
  }

  /**
   * @param {TraceEvent | null} event
   * @returns {void}
   */
  selectEvent(event) {
    Object.assign(this.view, { event, slice: null, wakeup: null });
    this.repaint();
  }

  /**
   * @param {{lane: Lane, piece: Piece}} slice
   * @returns {Promise<void>}
   */
  async selectSlice(slice) {
    const { lane, piece } = slice;
    const event = await this.eventOn(lane, lane.kind === "lost" ? piece.end : piece.start);
    if (lane.kind === "events" || lane.kind === "samples") return this.selectEvent(event);
    const isOnCpu = lane.kind === "tasks";
    const states = lanesOf(isOnCpu ? this.trace.tracks.get(taskKey(piece.label)) : lane.track, "states");
    // A run follows its wakeup, and a sleep ends with one.
    const edge = isOnCpu || piece.label === RUNNING ? piece.start : piece.end;
    const around = isOnCpu || lane.kind === "states" ? await this.slices(states, edge) : [];
    const wakeup = around.find((state) => state.piece.label === WOKEN) ?? null;
    Object.assign(this.view, { event, slice, wakeup });
    this.repaint();
  }

  /**
   * Zooms to a finding, and brings the tasks of its chain together.
   * @param {Place} place
   * @returns {void}
   */
  showPlace(place) {
    Object.assign(this.view, { place, markers: [place.start, place.end] });
    this.selectEvent(null);
    this.view.showAround(place.start, place.end);
    this.tracks.arrange();
    this.tracks.reveal([place, ...place.chain].map(({ track }) => track));
  }
}
