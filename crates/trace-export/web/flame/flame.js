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
/** The frames that are too thin to draw, by name. A search counts them too. */
const undrawn = (part("undrawn").textContent ?? "")
  .split("\n")
  .filter((line) => line !== "")
  .map((line) => line.split("\t"))
  .map(([places, name]) => ({ name, places }));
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
 * @param {string} text A frame's whole name such as `[libc.so.6]`, a regular expression, or else plain text.
 * @returns {(name: string) => boolean}
 */
function matcherFor(text) {
  if (stackFrames.some(({ name }) => name === text) || undrawn.some(({ name }) => name === text)) {
    return (name) => name.includes(text);
  }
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
  const isMatch = (/** @type {string} */ name) => text !== "" && matches(name);
  const places = undrawn
    .filter(({ name }) => isMatch(name))
    .flatMap((named) => named.places.trim().split(" "))
    .map((place) => place.split(",").map(Number));
  for (const frame of stackFrames) {
    const isFound = frame !== rootFrame && isMatch(frame.name);
    frame.element.classList.toggle("match", isFound);
    if (isFound) places.push([frame.start, frame.weight]);
  }
  let matched = 0;
  let coveredTo = 0;
  // A match inside another is counted once.
  for (const [start, weight] of places.sort(([one], [other]) => one - other)) {
    matched += Math.max(start + weight - Math.max(start, coveredTo), 0);
    coveredTo = Math.max(coveredTo, start + weight);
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
// A deep graph would open on its few highest towers.
window.scrollTo(0, document.documentElement.scrollHeight);
window.addEventListener("scroll", () => part("header").setAttribute("transform", `translate(0 ${window.scrollY})`));
