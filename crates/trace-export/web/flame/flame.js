// Zoom and search for a flame graph that is already drawn.

/**
 * @typedef {object} Frame
 * @property {SVGSVGElement} element
 * @property {string} name
 * @property {number} start The weight to its left.
 * @property {number} weight
 * @property {number} depth
 */

/** Narrower than this many pixels, a frame has no room for its name. */
const NARROW = 18;

/**
 * @param {string} id
 * @returns {Element}
 */
function part(id) {
  return /** @type {Element} */ (document.getElementById(id));
}

/** @type {Frame[]} Each comes before its callees, from left to right. */
const stackFrames = [...part("frames").querySelectorAll("svg")].map((element) => ({
  element,
  name: element.querySelector("text")?.textContent ?? "",
  start: Number(element.dataset.start),
  weight: Number(element.dataset.weight),
  depth: Number(element.dataset.depth),
}));
const rootFrame = stackFrames[0];
let zoomed = rootFrame;
let pattern = "";

/**
 * @param {Frame} target
 * @returns {void}
 */
function zoomTo(target) {
  zoomed = target;
  const whole = Math.max(target.weight, 1);
  const pixels = window.innerWidth;
  for (const { element, start, weight, depth } of stackFrames) {
    const overlaps = start < target.start + whole && target.start < start + Math.max(weight, 1);
    const isCaller = depth < target.depth;
    const share = isCaller ? 1 : weight / whole;
    element.classList.toggle("outside", !overlaps);
    element.classList.toggle("caller", isCaller);
    element.classList.toggle("narrow", share * pixels < NARROW);
    element.setAttribute("x", `${isCaller ? 0 : (100 * (start - target.start)) / whole}%`);
    element.setAttribute("width", `${100 * share}%`);
  }
}

/**
 * @param {string} text A regular expression, or else plain text such as `operator[`.
 * @returns {(name: string) => boolean}
 */
function matcherFor(text) {
  try {
    const expression = new RegExp(text, "i");
    return (name) => expression.test(name) || name.includes(text);
  } catch {
    return (name) => name.includes(text);
  }
}

/**
 * @param {string} text
 * @returns {void}
 */
function search(text) {
  pattern = text;
  const matches = matcherFor(text);
  let matched = 0;
  let coveredTo = 0;
  for (const frame of stackFrames) {
    const isMatch = text !== "" && frame !== rootFrame && matches(frame.name);
    frame.element.classList.toggle("match", isMatch);
    // A match inside another is already counted.
    if (isMatch && frame.start >= coveredTo) {
      matched += frame.weight;
      coveredTo = frame.start + frame.weight;
    }
  }
  const share = ((100 * matched) / Math.max(rootFrame.weight, 1)).toFixed(1);
  part("matched").textContent = text ? `${text}: ${share} %` : "click a frame to zoom, Esc to reset";
}

/** @returns {void} */
function askForPattern() {
  search(window.prompt("Search for (a regular expression)", pattern) ?? pattern);
}

for (const frame of stackFrames) {
  frame.element.addEventListener("click", () => zoomTo(frame));
  frame.element.addEventListener("mouseover", () => {
    part("details").textContent = frame.element.querySelector("title")?.textContent ?? "";
  });
}
part("search").textContent = "Search ( / )";
part("search").addEventListener("click", askForPattern);
window.addEventListener("resize", () => zoomTo(zoomed));
window.addEventListener("keydown", (event) => {
  if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
    event.preventDefault();
    askForPattern();
  } else if (event.key === "Escape") {
    zoomTo(rootFrame);
    search("");
  }
});
document.documentElement.setAttribute("width", "100%");
zoomTo(rootFrame);
search("");
