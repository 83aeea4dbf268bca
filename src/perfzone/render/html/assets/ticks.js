// Chooses the labels of an axis. Sets of round values are tried from the densest to the sparsest,
// and the first is taken in which no labels, as measured, come close to each other.

const TICK_FONT = "12px system-ui, sans-serif";
const TICK_HEIGHT = 14;
const TICK_GAPS = { across: 18, upright: 12 };
const MOST_TICKS = 12;
const LOG_MULTIPLES = [[1, 1.5, 2, 3, 4, 6], [1, 2, 3, 5], [1, 2, 5], [1, 3]];
const SECOND_NS = 1e9;
const DAY_NS = 86400 * SECOND_NS;
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * SECOND_NS),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60 * SECOND_NS),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3600 * SECOND_NS),
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500].map((days) => days * DAY_NS),
];

const tickMeter = make("canvas").getContext("2d");
tickMeter.font = TICK_FONT;

function labelWidth(label) {
  return Math.max(...label.split("\n").map((line) => tickMeter.measureText(line).width));
}

// The ticks of an axis of `length` pixels, each with its `fraction` and its `label`. A label that
// goes across may overhang the ends of the axis by `overhang` pixels, and no further.
function chooseTicks(scale, length, direction, overhang = Infinity) {
  const place = (tick) => {
    const fraction = scale.fraction(tick.value);
    const half = (direction === "across" ? labelWidth(tick.label) : TICK_HEIGHT) / 2;
    return { ...tick, fraction, start: fraction * length - half, end: fraction * length + half };
  };
  const isWithin = ({ start, end }) => start >= -overhang && end <= length + overhang;
  const areApart = (a, b) => Math.max(b.start - a.end, a.start - b.end) >= TICK_GAPS[direction];

  let sparsest = [];
  for (const candidates of tickCandidates(scale)) {
    let ticks = candidates.map(place).filter(isWithin);
    // The powers of ten crowd around a logarithmic scale's 0, which matters more than they do.
    const zero = scale instanceof LogScale && ticks.find(({ value }) => value === 0);
    if (zero) ticks = ticks.filter((tick) => tick === zero || areApart(zero, tick));
    if (!ticks.length) continue;
    if (ticks.every((tick, at) => at === 0 || areApart(ticks[at - 1], tick))) return ticks;
    sparsest = ticks;
  }
  return sparsest.slice(0, 1);
}

function tickCandidates(scale) {
  if (scale.axis.levels) return [];
  if (scale.axis.originMs != null) return clockCandidates(scale);
  const isNarrow = scale.low > 0 && scale.high < 4 * scale.low;
  return scale instanceof LogScale && !isNarrow ? logCandidates(scale) : evenCandidates(scale);
}

// The multiples of `step`, counted from `origin`, that are on the scale.
function multiplesOn({ low, high }, step, origin = 0) {
  const first = Math.ceil((low - origin) / step);
  const count = Math.floor((high - origin) / step) - first + 1;
  return Array.from({ length: Math.max(count, 0) }, (_, at) => origin + (first + at) * step);
}

// Round steps, in rising order, from one that gives many ticks to one that gives few.
function roundSteps({ low, high, axis }) {
  const least = Math.max((high - low) / MOST_TICKS, axis.isWhole ? 1 : 0);
  const powers = (base, count) =>
    Array.from({ length: count }, (_, at) => base ** (Math.floor(Math.log(least) / Math.log(base)) + at));
  let steps = powers(10, 3).flatMap((power) => [power, 2 * power, 5 * power]);
  if (axis.unit === "size") steps = powers(2, 7);
  if (axis.unit === "time" && least < CLOCK_STEPS.at(-1)) {
    steps = [...steps.filter((step) => step < SECOND_NS), ...CLOCK_STEPS];
  }
  return steps.filter((step) => step >= least);
}

function evenCandidates(scale) {
  return roundSteps(scale).map((step) =>
    multiplesOn(scale, step).map((value) => ({ value, label: tickLabel(scale.axis.unit, value, step) })));
}

// A value in the largest unit that needs few decimals to tell it from a value `step` away.
function tickLabel(unit, value, step) {
  const reached = UNITS[unit].filter(([size]) => Math.abs(value) >= size);
  const suits = ([size]) => (unit === "time" ? size <= SECOND_NS || step % size === 0 : step >= size / 10);
  // A count that does not suit its own prefix is clearer in full than with a smaller one.
  const [size, symbol] = (unit === "count" ? reached.slice(0, 1) : reached).find(suits) ?? UNITS[unit].at(-1);
  return value === 0 ? "0" : inDigits(value / size, MOST_DIGITS - 1) + symbol;
}

// At several multiples of each power of ten, then at the powers alone, and then at fewer of those.
function logCandidates(scale) {
  const { unit, isWhole } = scale.axis;
  // Sizes start again at each unit, so that 1MiB follows 100KiB.
  const power = (at) => (unit === "size" && at > 0 ? 1024 ** Math.floor(at / 3) * 10 ** (at % 3) : 10 ** at);
  const first = Math.floor(Math.log10(scale.least)) - 1;
  const last = Math.ceil(Math.log10(Math.max(scale.high, -scale.low)));
  const exponents = Array.from({ length: last - first + 1 }, (_, at) => first + at);
  const smallest = scale.low > 0 ? 0 : scale.least / 2;

  function ticksAt(multiples, every) {
    const sizes = exponents.filter((at) => at % every === 0)
      .flatMap((at) => multiples.map((multiple) => multiple * power(at)))
      .filter((size) => size >= smallest && (!isWhole || Number.isInteger(size)));
    // An odd step keeps a time in seconds, as 1,000 of them are no round number of minutes.
    const label = (value) => tickLabel(unit, value, unit === "time" ? 1 : Math.abs(value));
    return [...sizes.map((size) => -size).reverse(), 0, ...sizes]
      .filter((value) => value >= scale.low && value <= scale.high)
      .map((value) => ({ value, label: label(value) }));
  }
  const dense = LOG_MULTIPLES.map((multiples) => ticksAt(multiples, 1)).filter(({ length }) => length <= MOST_TICKS);
  return [...dense, ...[1, 2, 3, 6, 12, 100].map((every) => ticksAt([1], every))];
}

// Each tick has the reader's time of day, and under that the date if it is the first of a new day.
function clockCandidates(scale) {
  const dateAt = (ns) => wallDate(scale.axis.originMs, ns);
  const midnightNs = (dateAt(scale.low).setHours(0, 0, 0, 0) - scale.axis.originMs) * 1e6;
  const steps = CLOCK_STEPS.filter((step) => step >= (scale.high - scale.low) / MOST_TICKS);
  return steps.map((step) => multiplesOn(scale, step, midnightNs).map((value) => {
    const date = dateAt(value);
    const time = timeOfDay(date, step < 60 * SECOND_NS);
    const isNewDay = dayOf(date) !== dayOf(dateAt(value - step));
    return { value, label: isNewDay ? `${time}\n${dayOf(date)}` : time };
  }));
}

function wallDate(originMs, ns) {
  return new Date(Math.round(originMs + ns / 1e6));
}

function dayOf(date) {
  const parts = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

function timeOfDay(date, withSeconds = false) {
  return date.toLocaleTimeString("en-GB", { timeStyle: withSeconds ? "medium" : "short" });
}
