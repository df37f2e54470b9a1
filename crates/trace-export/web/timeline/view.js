// What part of the trace is in sight, and what the user has marked in it.

/** The narrowest window, in nanoseconds. */
const CLOSEST = 20;

export class View {
  /** @param {number} length The trace's. */
  constructor(length) {
    this.length = Math.max(length, CLOSEST);
    this.start = 0;
    this.end = this.length;
    /** The plot's width in pixels. */
    this.width = 1;
    /** @type {[number | null, number | null]} */
    this.markers = [null, null];
    /** @type {number | null} The selected event. */
    this.selected = null;
    /** @type {(() => void)[]} Called once a frame after a change. */
    this.painters = [];
    this.isStale = false;
  }

  /** @returns {void} */
  repaint() {
    if (this.isStale) return;
    this.isStale = true;
    requestAnimationFrame(() => {
      this.isStale = false;
      for (const paint of this.painters) paint();
    });
  }

  /** @returns {number} Nanoseconds a pixel. */
  get grain() {
    return (this.end - this.start) / this.width;
  }

  /**
   * @param {number} time
   * @returns {number}
   */
  xOf(time) {
    return (time - this.start) / this.grain;
  }

  /**
   * @param {number} x
   * @returns {number}
   */
  timeAt(x) {
    return this.start + x * this.grain;
  }

  /**
   * @param {number} start
   * @param {number} width In nanoseconds.
   * @returns {void}
   */
  show(start, width) {
    const kept = Math.min(Math.max(width, CLOSEST), this.length);
    this.start = Math.min(Math.max(start + (width - kept) / 2, 0), this.length - kept);
    this.end = this.start + kept;
    this.repaint();
  }

  /** @returns {void} */
  showAll() {
    this.show(0, this.length);
  }

  /**
   * Shows a stretch with some of its surroundings.
   * @param {number} start
   * @param {number} end
   * @returns {void}
   */
  showAround(start, end) {
    const length = end - start;
    this.show(start - length / 4, length * 1.5);
  }

  /**
   * @param {number} factor Above 1 widens the window.
   * @param {number} x The pixel that stays where it is.
   * @returns {void}
   */
  zoom(factor, x) {
    const width = Math.max((this.end - this.start) * factor, CLOSEST);
    this.show(this.timeAt(x) - (width * x) / this.width, width);
  }

  /**
   * @param {number} pixels
   * @returns {void}
   */
  pan(pixels) {
    this.show(this.timeAt(pixels), this.end - this.start);
  }

  /**
   * @param {0 | 1} which
   * @param {number | null} time
   * @returns {void}
   */
  mark(which, time) {
    this.markers[which] = time === null ? null : Math.round(time);
    this.repaint();
  }

  /** @returns {[number, number] | null} The stretch between the markers, once both are set. */
  get marked() {
    const [a, b] = this.markers;
    return a === null || b === null ? null : [Math.min(a, b), Math.max(a, b)];
  }
}
