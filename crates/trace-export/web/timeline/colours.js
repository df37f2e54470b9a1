// What colour a thing has, and the legend that says so.

import { byId } from "./dom.js";

/** @import { Lane } from "./trace.js" */

export const INK = "#1c2128";
export const DIM = "#59636e";
export const ACCENT = "#0b5cc4";
export const FILTERED_OUT = "#e6e9ed";

export const MEANINGS = {
  running: "#6cc58b",
  runnable: "#f7b955",
  sleeping: "#e3e7ec",
  blocked: "#e9a0b4",
  interrupt: "#ef7a6d",
  softirq: "#c3a1ee",
  "probe or marker": "#5b3fc4",
  "lost events": "#c62828",
};

const STATES = /** @type {const} */ (["running", "runnable", "blocked"]);

/**
 * @param {Lane["kind"]} kind
 * @param {string} label
 * @returns {string}
 */
export function colourOf(kind, label) {
  if (kind === "irqs") return MEANINGS.interrupt;
  if (kind === "softirqs") return MEANINGS.softirq;
  if (kind === "states") return MEANINGS[STATES.find((state) => label.startsWith(state)) ?? "sleeping"];
  let hash = 0;
  for (let i = 0; i < label.length; i++) hash = (Math.imul(hash, 31) + label.charCodeAt(i)) >>> 0;
  // The golden angle keeps names that differ in their last digit far apart.
  return `hsl(${(hash * 137.508) % 360} 62% ${kind === "calls" ? 80 : 74}%)`;
}

/** @returns {void} */
export function writeLegend() {
  for (const [meaning, colour] of Object.entries(MEANINGS)) {
    const entry = byId("legend", HTMLElement).appendChild(document.createElement("span"));
    const stripes = `repeating-linear-gradient(135deg, ${colour} 0 1px, #fff 1px 3px)`;
    entry.textContent = meaning;
    entry.style.setProperty("--swatch", meaning === "lost events" ? stripes : colour);
  }
}
