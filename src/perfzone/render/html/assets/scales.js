// Scales say where a value lies along an axis, as a fraction from 0 to 1.

// Values are skewed if the largest is so many times their lower quartile.
const SKEWED_RATIO = 10;
const SCALE_MARGIN = 0.03;
const LEAST_LOG_MARGIN = Math.log(1.1);

// `axis` has a name and a unit. It may also have `isWhole`, if a fraction would mean nothing,
// `levels`, the names of its categories, or `originMs`, the wall clock's time at its 0.
class Scale {
  constructor(axis, low, high) {
    this.axis = axis;
    this.low = low;
    this.high = high;
  }

  get title() {
    return this.axis.name;
  }

  fraction(value) {
    return (value - this.low) / (this.high - this.low);
  }

  valueAt(fraction) {
    return this.low + fraction * (this.high - this.low);
  }
}

// A logarithm has no 0. So a scale that must hold 0, or less, takes the inverse hyperbolic sine,
// which is logarithmic but for a short even stretch around 0.
class LogScale {
  constructor(axis, values) {
    const [low, high] = extentOf(values);
    this.axis = axis;
    this.least = extentOf(values.filter(Boolean).map(Math.abs))[0];
    const knee = this.least / 2;
    this.stretch = low > 0 ? Math.log : (value) => Math.asinh(value / knee);
    const unstretch = low > 0 ? Math.exp : (value) => Math.sinh(value) * knee;

    const margin = Math.max((this.stretch(high) - this.stretch(low)) * SCALE_MARGIN, LEAST_LOG_MARGIN);
    this.even = new Scale(axis, this.stretch(low) - margin, this.stretch(high) + margin);
    this.low = low === 0 ? 0 : unstretch(this.even.low);
    this.high = unstretch(this.even.high);
  }

  get title() {
    return `${this.axis.name} (log scale)`;
  }

  fraction(value) {
    return this.even.fraction(this.stretch(value));
  }
}

// The least and the greatest of some numbers. With none, they are Infinity and -Infinity.
function extentOf(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

function sumOf(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0);
}

// The last of some rising edges that is no greater than the value, or else the first.
function bandOf(edges, value) {
  return Math.max(edges.findLastIndex((edge) => edge <= value), 0);
}

// An even scale that holds the values, with a margin that does not reach below 0 for nothing.
function evenScale(axis, values) {
  const [low, high] = values.length ? extentOf(values) : [0, 0];
  const margin = (high - low) * SCALE_MARGIN || Math.max(Math.abs(high) / 10, 1);
  return new Scale(axis, low >= 0 ? Math.max(low - margin, 0) : low - margin, high + margin);
}

function logScale(axis, values) {
  return values.some(Boolean) ? new LogScale(axis, values) : evenScale(axis, values);
}

// A logarithmic scale if the values are skewed, and otherwise an even one.
function fittingScale(axis, values) {
  const sizes = Float64Array.from(values.filter(Boolean), Math.abs).sort();
  const isSkewed = sizes.at(-1) > SKEWED_RATIO * sizes[Math.floor((sizes.length - 1) / 4)];
  return isSkewed ? logScale(axis, values) : evenScale(axis, values);
}

// The scale of a chart over time: the reader's span if there is one, or else all of `times`.
function timeScale(times, span, more = {}) {
  const axis = { name: "time since the recording began", unit: "time", isWhole: true, ...more };
  return span ? new Scale(axis, ...span) : evenScale(axis, times);
}
