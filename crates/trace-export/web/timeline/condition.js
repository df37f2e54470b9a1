// The conditions of `report -F`, for a page that has no tcmd to ask. trace-format's filter/syntax.rs
// and filter/condition.rs define them, and the browser tests compare the two.

import { cellText } from "./blocks.js";

/** @import { Cell } from "./blocks.js" */
/** @import { Kind } from "./trace.js" */

/**
 * @typedef {{cells: Cell[], cpu: number, pid: number, comm: () => string}} Candidate
 * @typedef {bigint | number | null} Numeric An integer, a float, or no value.
 * @typedef {object} Operand
 * @property {(event: Candidate) => Cell | bigint | boolean} of
 * @property {boolean} [isNamed] A field or quoted text, which may be compared as text.
 * @property {number} [unsignedBits]
 */

/** What every event has beside its fields. */
const COMMON = new Map(
  /** @type {[string, Operand["of"]][]} */ ([
    ["CPU", ({ cpu }) => cpu],
    ["COMM", ({ comm }) => comm()],
    ["common_pid", ({ pid }) => pid],
  ]),
);

/** By rising precedence. Unlike in C, `a & 1 == 1` tests a bit. */
const OPERATORS = [
  ["||"],
  ["&&"],
  ["==", "!=", "<=", ">=", "<", ">", "=~", "!~", "~"],
  ["|"],
  ["^"],
  ["&"],
  ["<<", ">>"],
  ["+", "-"],
  ["*", "/", "%"],
];
const COMPARING = 2;
const TOKEN = /"(?:\\"|[^"])*"|'(?:\\'|[^'])*'|[\w.]+|\|\||&&|<<|>>|[=!<>]=|[=!]~|\S/g;

/** @type {Record<string, (a: any, b: any) => any>} Both sides have one type, or are compared. */
const OPERATIONS = {
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
  "==": (a, b) => a <= b && a >= b,
  "!=": (a, b) => a < b || a > b,
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (b === 0n ? null : a / b),
  "%": (a, b) => (b === 0n ? null : a % b),
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "<<": (a, b) => (b >= 0 && b < 64 ? a << b : null),
  ">>": (a, b) => (b >= 0 && b < 64 ? a >> b : null),
};

/** @type {(text: string) => string} */
export const escapeRegExp = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

/**
 * @param {string} glob
 * @returns {RegExp}
 */
export function globPattern(glob) {
  /** @type {(part: string) => string} */
  const translate = (part) =>
    part === "*" ? ".*" : part === "?" ? "." : part.length > 1 ? part.replace(/^\[!/, "[^") : escapeRegExp(part);
  return new RegExp(`^${glob.replace(/\[[^\]]*\]|./gs, translate)}$`, "s");
}

/**
 * @param {ReturnType<Operand["of"]>} value
 * @returns {Numeric}
 */
function numeric(value) {
  if (Array.isArray(value)) return BigInt(value[0]);
  if (typeof value === "number") return Number.isInteger(value) ? BigInt(value) : value;
  return typeof value === "bigint" ? value : null;
}

/** @type {(value: ReturnType<Operand["of"]>) => boolean} */
const holds = (value) => value === true || !!numeric(value);

/**
 * @param {string} sign
 * @param {Operand} left
 * @param {Operand} right
 * @returns {Operand["of"]}
 */
function comparison(sign, left, right) {
  const isEquality = sign === "==" || sign === "!=";
  return (event) => {
    const [a, b] = /** @type {Cell[]} */ ([left.of(event), right.of(event)]);
    if (isEquality && left.isNamed && right.isNamed && (typeof a === "string" || typeof b === "string")) {
      return a !== null && b !== null && OPERATIONS[sign](cellText(a), cellText(b));
    }
    const [x, y] = [numeric(a), numeric(b)];
    // So that `ret == -22` finds that error in a field that is declared unsigned.
    const wraps = isEquality && left.unsignedBits && !right.isNamed && typeof y === "bigint" && y < 0;
    return x !== null && y !== null && OPERATIONS[sign](x, wraps ? BigInt.asUintN(left.unsignedBits ?? 0, y) : y);
  };
}

/**
 * @param {string} sign
 * @param {Operand} left
 * @param {Operand} right
 * @returns {Operand["of"]}
 */
function arithmetic(sign, left, right) {
  return (event) => {
    const [a, b] = [left, right].map(({ of }) => of(event));
    const [x, y] = [numeric(a), numeric(b)];
    if (x === null || y === null) return null;
    if (typeof x === "bigint" && typeof y === "bigint") return OPERATIONS[sign](x, y);
    return "+-*/".includes(sign) ? OPERATIONS[sign](Number(x), Number(y)) : null;
  };
}

/**
 * Compiles a condition for one kind of event. A comparison with a field that it lacks is false.
 * @param {string} text
 * @param {Kind} kind
 * @param {Map<string, boolean>} names Learns each name in the condition, and whether any kind has it.
 * @returns {(event: Candidate) => boolean}
 */
export function compileCondition(text, kind, names) {
  const tokens = [...(text.match(TOKEN) ?? [])];
  /** @type {(what: string) => never} */
  const needs = (what) => {
    throw new Error(`The filter needs ${what} ${tokens.length ? `before “${tokens.join(" ")}”` : "at its end"}.`);
  };
  /** @type {(sign: string) => boolean} */
  const eat = (sign) => tokens[0] === sign && !!tokens.shift();

  /** @returns {string} */
  function quoted() {
    const [, quote, inner] = /^(["'])(.*)\1$/s.exec(tokens[0] ?? "") ?? needs("quoted text");
    tokens.shift();
    return inner.replaceAll(`\\${quote}`, quote);
  }

  /** @returns {Operand} */
  function word() {
    const [token] =
      /^(0x[\da-f]+|0[0-7]*|[1-9]\d*|\d+\.\d*|[a-z_.][\w.]*)$/i.exec(tokens[0] ?? "") ??
      needs("a field, a number or quoted text");
    tokens.shift();
    if (/^(\d|true$|false$)/.test(token)) {
      const digits = { true: "1", false: "0" }[token] ?? token.replace(/^0(?=\d)/, "0o");
      const number = token.includes(".") ? Number(token) : BigInt(digits);
      return { of: () => number };
    }
    const field = kind.fields.findIndex(([name]) => name === token);
    /** @type {Operand["of"] | undefined} */
    const of = field >= 0 ? ({ cells }) => cells[field] : COMMON.get(token);
    names.set(token, !!of || !!names.get(token));
    return { of: of ?? (() => null), isNamed: true, unsignedBits: kind.fields[field]?.[1] };
  }

  /** @returns {Operand} */
  function operand() {
    if (eat("(")) {
      const inner = binary(0);
      return eat(")") ? inner : needs("a closing parenthesis");
    }
    if (eat("!")) {
      const { of } = binary(COMPARING);
      return { of: (event) => !holds(of(event)) };
    }
    if (eat("-")) return { of: arithmetic("-", { of: () => 0n }, operand()) };
    if (eat("~")) return { of: arithmetic("^", { of: () => -1n }, operand()) };
    if (!/^["']/.test(tokens[0] ?? "")) return word();
    const constant = quoted();
    return { of: () => constant, isNamed: true };
  }

  /**
   * @param {string} sign
   * @param {number} level
   * @param {Operand} left
   * @returns {Operand["of"]}
   */
  function joined(sign, level, left) {
    if (sign.endsWith("~")) {
      const pattern = sign === "~" ? globPattern(quoted()) : new RegExp(quoted(), "i");
      return (event) => {
        const cell = /** @type {Cell} */ (left.of(event));
        return cell !== null && pattern.test(cellText(cell)) === (sign !== "!~");
      };
    }
    const right = binary(level + 1);
    if (sign === "||") return (event) => holds(left.of(event)) || holds(right.of(event));
    if (sign === "&&") return (event) => holds(left.of(event)) && holds(right.of(event));
    return (level === COMPARING ? comparison : arithmetic)(sign, left, right);
  }

  /**
   * @param {number} level
   * @returns {Operand}
   */
  function binary(level) {
    if (level === OPERATORS.length) return operand();
    let left = binary(level + 1);
    for (let sign; (sign = OPERATORS[level].find(eat));) left = { of: joined(sign, level, left) };
    return left;
  }

  const { of } = binary(0);
  if (tokens.length) needs(tokens[0] === "=" ? "== to compare" : "an operator such as == or &&");
  return (event) => holds(of(event));
}
