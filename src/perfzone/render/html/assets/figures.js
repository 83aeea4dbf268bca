// Words the numbers that depend on the reader's input, as _base/text.py words the others.

// Each unit's size and symbol, with the largest first. Times are in nanoseconds.
const UNITS = {
  time: [[3600e9, "h"], [60e9, "m"], [1e9, "s"], [1e6, "ms"], [1e3, "\u00b5s"], [1, "ns"]],
  size: [[2 ** 50, "PiB"], [2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
  count: [[1e18, "E"], [1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]],
};
const NEXT_UNIT_AT = 999.5;
const COUNTS_IN_FULL_BELOW = 100000;
const DIGITS_IN_FULL = 6; // A count that needs so many is not shortened.
const MOST_DIGITS = 15;

// A number with at most so many significant digits, and no zeros after its last decimal.
function inDigits(number, digits) {
  const isExtreme = number !== 0 && (Math.abs(number) >= 1e18 || Math.abs(number) < 1e-5);
  return number.toLocaleString("en", { maximumSignificantDigits: digits, notation: isExtreme ? "scientific" : "standard" });
}

// Like toPrecision, but a number that is exactly halfway goes to the even digit, as in Python.
function withPrecision(number, digits) {
  if (!Number.isInteger(number * 8)) return number.toPrecision(digits);
  const options = { minimumSignificantDigits: digits, maximumSignificantDigits: digits, roundingMode: "halfEven" };
  return number.toLocaleString("en", options);
}

// As in "1.25ms", "45.8MiB" or "12,345". `unit` is "time", "size" or "count".
function figure(unit, value, digits = 3) {
  const magnitude = Math.abs(value);
  const fitting = UNITS[unit].findLast(([size]) => magnitude / size < NEXT_UNIT_AT);
  if (!fitting) return inDigits(value / UNITS[unit][0][0], digits) + UNITS[unit][0][1];
  const isInFull = unit === "count" && (magnitude < COUNTS_IN_FULL_BELOW || digits >= DIGITS_IN_FULL);
  const [size, symbol] = isInFull ? [1, ""] : fitting;
  // A size of 1,000 bytes is under one of its unit, and has the decimals that 1 would.
  if (size > 1) return (magnitude < size ? (value / size).toFixed(digits - 1) : withPrecision(value / size, digits)) + symbol;
  const wholeDigits = String(Math.round(magnitude)).length;
  return inDigits(value, Math.max(digits, wholeDigits)) + symbol;
}

// A function that words any of the values, with enough digits to tell them all apart.
function distinctFigures(unit, values) {
  const distinct = [...new Set(values)];
  let digits = 3;
  const word = (value) => figure(unit, value, digits);
  while (digits < MOST_DIGITS && new Set(distinct.map(word)).size < distinct.length) digits++;
  return word;
}

// When something began, with enough digits to tell that from when it ended.
function startInWords(startNs, durationNs) {
  return distinctFigures("time", [startNs, startNs + durationNs])(startNs);
}

// As in "1.20s to 1.25s", or one figure if the ends read the same.
function rangeInWords(low, high, word) {
  return word(low) === word(high) ? word(low) : `${word(low)} to ${word(high)}`;
}

// A count and its noun, as in "1 call" or "1,200 calls".
function countOf(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
