// Turns a flame graph that is already drawn into a page, and answers the pointer and the keys.

import { isInverted, readAddress, writeAddress } from "./address.js";
import { html, part } from "./dom.js";
import { describe, drawGraph, elementOf, frameAt, markFrames, neighbour } from "./graph.js";
import { drawRanking, focus, nameAt } from "./ranking.js";
import { invertedRoot, lineage, matcherFor, percent, root, walk, weightWith } from "./tree.js";

/** @typedef {import("./tree.js").Frame} Frame */

const HINT = "Click a frame to zoom. The arrows select, Enter zooms in, Backspace out, and n goes to the next match.";
/** A match that is too thin to draw is shown within a frame at most this many times as wide. */
const MATCH_CONTEXT = 50;

const searchBox = /** @type {HTMLInputElement} */ (part("search"));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let view = readAddress();
/** @type {Frame | undefined} */
let selected;

const isDark = () => (view.theme ? view.theme === "dark" : prefersDark.matches);
const shownRoot = () => lineage(view.zoomed)[0];

/** @returns {void} */
function replacePicture() {
  part("heading").textContent = document.querySelector(".title")?.textContent ?? "";
  for (const node of document.querySelector(".legend")?.childNodes ?? []) {
    const swatch = node.previousSibling instanceof Element && node.previousSibling.getAttribute("fill");
    const mark = swatch ? html("span", { style: `color: ${swatch}` }, "■") : "";
    if (node instanceof Text) part("key").append(html("span", {}, mark, node.data));
  }
  // Laying out the picture's frames in their new place would take seconds for a large profile.
  part("frames").replaceChildren();
  part("graph").append(part("frames"));
  for (const id of ["background", "header"]) part(id).remove();
  // In a file that is named .html, the picture is not the document's root.
  part("page").closest("svg")?.setAttribute("style", "width: 100%; height: 100vh");
  part("page").removeAttribute("display");
}

/** @returns {void} */
function render() {
  const { zoomed, search, table } = view;
  const matches = matcherFor(search);
  const pressed = { invert: isInverted(view), list: !!table, theme: isDark(), "by-self": table === "self", "by-total": table === "total" };
  for (const [id, isPressed] of Object.entries(pressed)) part(id).setAttribute("aria-pressed", String(isPressed));
  document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  if (searchBox.value !== search) searchBox.value = search;
  part("matched").textContent = search && `${search}: ${percent(weightWith(matches), 1)}`;
  part("ranking").hidden = !table;
  if (table) drawRanking(table, matches);
  drawGraph(zoomed, isInverted(view));
  markFrames("match", (frame) => frame.depth > 0 && matches(frame.name));
  select(selected && elementOf(selected) ? selected : undefined);
}

/**
 * @param {Partial<import("./address.js").View>} changes
 * @param {boolean} isStep
 * @returns {void}
 */
function change(changes, isStep = true) {
  view = { ...view, ...changes };
  writeAddress(view, isStep);
  render();
}

/**
 * @param {Frame | undefined} frame
 * @returns {void}
 */
function select(frame) {
  selected = frame;
  markFrames("selected", (other) => other === frame);
  part("details").textContent = frame ? describe(frame) : HINT;
}

/**
 * @param {Frame | undefined} frame
 * @returns {void}
 */
function goTo(frame) {
  if (!frame) return;
  if (!elementOf(frame)) {
    change({ zoomed: lineage(frame).find(({ weight }) => weight <= MATCH_CONTEXT * frame.weight) ?? frame });
  }
  select(frame);
  elementOf(frame)?.scrollIntoView({ block: "nearest" });
}

/**
 * Steps through the outermost matches, the widest first.
 * @param {1 | -1} step
 * @returns {void}
 */
function goToMatch(step) {
  const matches = matcherFor(view.search);
  /** @type {Frame[]} */
  const found = [];
  if (view.search) walk(shownRoot(), (frame) => !(frame.depth > 0 && matches(frame.name) && found.push(frame)));
  if (found.length === 0) return;
  const now = found.sort((a, b) => b.weight - a.weight).findIndex((frame) => frame === selected);
  const next = (Math.max(now, step === 1 ? -1 : 0) + step + found.length) % found.length;
  goTo(found[next]);
  part("details").prepend(`${next + 1} of ${found.length}: `);
}

/**
 * @param {Parameters<typeof neighbour>[1]} way
 * @returns {void}
 */
function move(way) {
  goTo(selected ? neighbour(selected, way) : view.zoomed);
}

/**
 * @param {EventTarget | null} row
 * @returns {void}
 */
function searchForRow(row) {
  const name = nameAt(row);
  if (name) change({ search: `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$` });
}

const buttons = {
  invert: () => change({ zoomed: isInverted(view) ? root : invertedRoot }),
  list: () => change({ table: view.table ? "" : "self" }),
  theme: () => change({ theme: isDark() ? "light" : "dark" }, false),
  reset: () => change({ zoomed: shownRoot(), search: "" }),
  "by-self": () => change({ table: "self" }),
  "by-total": () => change({ table: "total" }),
};

/** @typedef {Record<string, ((event: KeyboardEvent) => void) | undefined>} Keys */

/** @type {Keys} */
const searchKeys = {
  Enter: ({ shiftKey }) => goToMatch(shiftKey ? -1 : 1),
  ArrowDown: () => goToMatch(1),
  ArrowUp: () => goToMatch(-1),
  Escape: () => searchBox.blur(),
};
/** @type {Keys} */
const graphKeys = {
  "/": () => (searchBox.focus(), searchBox.select()),
  n: () => goToMatch(1),
  N: () => goToMatch(-1),
  i: buttons.invert,
  t: buttons.list,
  d: buttons.theme,
  Escape: buttons.reset,
  Enter: () => change({ zoomed: selected ?? view.zoomed }),
  Backspace: () => change({ zoomed: view.zoomed.parent ?? view.zoomed }),
  ArrowLeft: () => move("left"),
  ArrowRight: () => move("right"),
  ArrowUp: () => move(isInverted(view) ? "parent" : "child"),
  ArrowDown: () => move(isInverted(view) ? "child" : "parent"),
};
/** @type {Keys} */
const rowKeys = {
  ...graphKeys,
  Enter: ({ target }) => searchForRow(target),
  ArrowUp: () => focus(document.activeElement?.previousElementSibling),
  ArrowDown: () => focus(document.activeElement?.nextElementSibling),
};

window.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const keys = target === searchBox ? searchKeys : nameAt(target) ? rowKeys : graphKeys;
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  const act = isShortcut ? key === "f" && !event.altKey && graphKeys["/"] : keys[key];
  if (!act || (key === "Enter" && target instanceof HTMLButtonElement)) return;
  event.preventDefault();
  act(event);
});
for (const [id, act] of Object.entries(buttons)) {
  part(id).addEventListener("click", act);
  // A button that kept the focus would take the next Enter.
  part(id).addEventListener("mousedown", (event) => event.preventDefault());
}
searchBox.addEventListener("input", () => change({ search: searchBox.value }, view.search === ""));
part("rows").addEventListener("click", ({ target }) => getSelection()?.isCollapsed && searchForRow(target));
part("frames").addEventListener("click", (event) => {
  selected = frameAt(event);
  if (selected) change({ zoomed: selected });
});
part("frames").addEventListener("mousemove", (event) => {
  const frame = frameAt(event);
  if (frame) part("details").textContent = describe(frame);
});
part("frames").addEventListener("mouseleave", () => select(selected));
window.addEventListener("popstate", () => {
  view = readAddress();
  render();
});
window.addEventListener("resize", render);
prefersDark.addEventListener("change", render);
replacePicture();
render();
