// Stacks bars one pixel wide in a bitmap. A canvas takes far longer to fill so many rectangles.

/** @typedef {number[]} Rgb */

const barsCanvas = document.createElement("canvas");
const barsPen = /** @type {CanvasRenderingContext2D} */ (barsCanvas.getContext("2d"));
/** @type {Map<string, Rgb>} */
const parsedColours = new Map();

/**
 * @param {string} cssColour
 * @returns {Rgb}
 */
export function rgbOf(cssColour) {
  let rgb = parsedColours.get(cssColour);
  if (!rgb) {
    // A canvas gives an opaque colour back as #rrggbb.
    barsPen.fillStyle = cssColour;
    const hex = barsPen.fillStyle;
    parsedColours.set(cssColour, (rgb = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))));
  }
  return rgb;
}

export class Bars {
  #width;
  #height;
  /** The bitmap has the screen's own rows. */
  #rowsPerPixel;
  #bitmap;
  /** How many rows of each column are taken, from the bottom. */
  #taken;

  /**
   * @param {number} width
   * @param {number} height
   */
  constructor(width, height) {
    const rows = Math.ceil(height * devicePixelRatio);
    this.#width = width;
    this.#height = height;
    this.#rowsPerPixel = rows / height;
    this.#bitmap = new ImageData(width, rows);
    this.#taken = new Float64Array(width);
  }

  /**
   * Puts a bar on top of those in column `x`, as far as there is room.
   * @param {number} x
   * @param {number} height
   * @param {Rgb} rgb
   * @param {number} opacity
   * @returns {void}
   */
  stack(x, height, rgb, opacity) {
    const { data, height: rows } = this.#bitmap;
    const bottom = this.#taken[x];
    const top = (this.#taken[x] = Math.min(bottom + height * this.#rowsPerPixel, rows));
    if (top === bottom) return;
    for (let row = Math.floor(bottom); row < top; row++) {
      const at = ((rows - 1 - row) * this.#width + x) * 4;
      const alpha = 255 * opacity * (Math.min(top, row + 1) - Math.max(bottom, row));
      // The row in which two bars meet takes each one's colour by its share.
      const share = alpha / (alpha + data[at + 3]);
      for (let part = 0; part < 3; part++) data[at + part] += (rgb[part] - data[at + part]) * share;
      data[at + 3] += alpha;
    }
  }

  /**
   * Draws them over what is there.
   * @param {CanvasRenderingContext2D} pen
   * @param {number} y
   * @returns {void}
   */
  draw(pen, y) {
    Object.assign(barsCanvas, { width: this.#width, height: this.#bitmap.height });
    barsPen.putImageData(this.#bitmap, 0, 0);
    // Unsmoothed, a page that the browser shrinks would lose whole columns.
    Object.assign(pen, { imageSmoothingEnabled: devicePixelRatio < 1, imageSmoothingQuality: "high" });
    pen.drawImage(barsCanvas, 0, y, this.#width, this.#height);
  }
}
