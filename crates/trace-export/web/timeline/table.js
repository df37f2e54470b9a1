// The event table. Only the rows in sight exist; it follows the timeline, and the timeline it.

import { byId, tableRow } from "./dom.js";
import { bisect, eventText, firstEventFrom } from "./trace.js";
import { timestampText } from "./words.js";

/** @import { Scene } from "./main.js" */

const ROW_HEIGHT = 20;
/** Browsers cap an element's height, so past this the scroll bar is only proportional. */
const TALLEST = 4_000_000;

export class EventTable {
  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.scroller = byId("scroller", HTMLElement);
    /** The top row's place among the filter's events. */
    this.first = 0;
    /** Where this code last put the scroll bar, to tell that from the user's scrolling. */
    this.scrolledTo = 0;
    /** The window when the table last followed it. */
    this.followed = [scene.view.start, scene.view.end];
    this.scroller.addEventListener("scroll", () => {
      if (this.scroller.scrollTop === this.scrolledTo) return;
      this.first = Math.round(this.scroller.scrollTop / this.pixelsPerRow);
      this.scrolledTo = this.scroller.scrollTop;
      scene.view.repaint();
    });
    this.scroller.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.scrollTo(this.first + Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / 40));
    }, { passive: false });
    this.scroller.addEventListener("keydown", (event) => this.step(event));
    byId("rows", HTMLElement).addEventListener("pointerdown", ({ target }) => {
      const row = target instanceof Element ? target.closest("tr") : null;
      if (row) this.select(this.first + row.sectionRowIndex);
    });
  }

  /** @returns {number} */
  get rowsInSight() {
    return Math.max(Math.floor(this.scroller.clientHeight / ROW_HEIGHT) - 1, 1);
  }

  /** @returns {number} */
  get pixelsPerRow() {
    return Math.min(ROW_HEIGHT, TALLEST / this.scene.filter.events.length);
  }

  /**
   * @param {number} place
   * @returns {void}
   */
  scrollTo(place) {
    const last = Math.max(this.scene.filter.events.length - this.rowsInSight, 0);
    this.first = Math.min(Math.max(place, 0), last);
    byId("spacer", HTMLElement).style.height = `${last * this.pixelsPerRow + this.scroller.clientHeight}px`;
    this.scroller.scrollTop = this.first * this.pixelsPerRow;
    this.scrolledTo = this.scroller.scrollTop;
    this.scene.view.repaint();
  }

  /**
   * Scrolls to an event, or else to a time, and selects what is there.
   * @param {number} time
   * @param {number | null} event
   * @returns {void}
   */
  follow(time, event) {
    const { trace, view, filter } = this.scene;
    const place = event === null ? firstEventFrom(trace, filter.events, time) : this.placeOf(event);
    view.selected = filter.events[place] ?? null;
    this.followed = [view.start, view.end];
    this.scrollTo(place - 1);
  }

  /**
   * @param {number} event
   * @returns {number}
   */
  placeOf(event) {
    const { events } = this.scene.filter;
    return bisect(0, events.length, (place) => events[place] >= event);
  }

  /**
   * Selects a row, and brings its time into the timeline's window.
   * @param {number} place
   * @returns {void}
   */
  select(place) {
    const { trace, view, filter } = this.scene;
    const event = filter.events[place];
    if (event === undefined) return;
    const [time, width] = [trace.eventTime[event], view.end - view.start];
    view.selected = event;
    if (time < view.start || time > view.end) view.show(time - width / 2, width);
    this.followed = [view.start, view.end];
    this.scrollTo(Math.min(Math.max(this.first, place - this.rowsInSight + 1), place));
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {void}
   */
  step(event) {
    const { view, filter } = this.scene;
    const [page, all] = [this.rowsInSight, filter.events.length];
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -all, End: all }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const from = view.selected === null ? this.first - 1 : this.placeOf(view.selected);
    this.select(Math.min(Math.max(from + step, 0), all - 1));
  }

  /** @returns {void} */
  paint() {
    const { trace, view, filter } = this.scene;
    /** @type {(event: number) => boolean} */
    const isOutside = (event) => !(trace.eventTime[event] >= view.start && trace.eventTime[event] <= view.end);
    if (this.followed[0] !== view.start || this.followed[1] !== view.end) {
      this.followed = [view.start, view.end];
      if (isOutside(filter.events[this.first + 1])) this.scrollTo(firstEventFrom(trace, filter.events, view.start));
    }
    const rows = [...filter.events.subarray(this.first, this.first + this.rowsInSight)].map((event) => {
      const text = eventText(trace, event);
      const row = tableRow([
        timestampText(trace, trace.eventTime[event]),
        String(trace.eventCpu[event]),
        trace.tasks[trace.eventTask[event]].name,
        trace.kinds[trace.eventKind[event]].name,
        text,
      ]);
      row.cells[4].title = text;
      row.classList.toggle("outside", isOutside(event));
      if (event === view.selected) row.ariaCurrent = "true";
      return row;
    });
    byId("rows", HTMLElement).replaceChildren(...rows);
  }
}
