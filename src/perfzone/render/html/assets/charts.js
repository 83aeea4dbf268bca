// The charts of a zone's calls: durations over time and against a series, and their histogram.

const DURATION = { name: "duration", unit: "time", isWhole: true };
const CALLS_HINT = "Point at a dot to read it, and choose it to open that call.";
const ZOOM_HINT = "Drag sideways to zoom.";
const NO_CALLS = "No drawn call began in this span of time.";
const LEVEL_HEIGHT = 44;

// The drawn calls of the zone at this place in DATA.zones. With the place of one of its series, they
// are those that have a `value` of that.
function drawnCalls(zone, series = null) {
  const { first_call, starts, durations, weights, ranks, slow_from, values } = DATA.zones[zone].dots;
  const calls = starts.map((start, at) => ({
    number: first_call + at,
    start,
    duration: durations[at],
    weight: weights?.[at] ?? 1,
    rank: ranks?.[at],
    isSlow: slow_from != null && durations[at] >= slow_from,
    value: values[series]?.[at],
  }));
  return series == null ? calls : calls.filter(({ value }) => value != null);
}

function slowestOf(calls) {
  return calls.reduce((slowest, call) => (call.duration > slowest.duration ? call : slowest), calls[0]);
}

// What a chart that counts calls must say in a zoom, unless every call is on the page.
function estimateNote(zone, calls) {
  if (!DATA.zones[zone].dots.weights) return "";
  return `In a zoom the figures are estimates, from ${countOf(calls.length, "drawn call")} in this span.`;
}

// A call's dot. `fact` words one more thing about the call, for the read-out.
function callMark(call, x, y, fact = null) {
  function describe() {
    const where = call.rank == null ? "" : ` on rank ${call.rank}`;
    const words = `The call at ${startInWords(call.start, call.duration)}${where} took ${figure("time", call.duration)}`;
    return fact ? `${words}, with ${fact(call)}` : words;
  }
  return { x, y, call, describe, open: () => openCall(call.number) };
}

function slowAndOtherLayers(shape, marks, isSlow, more = {}) {
  return [
    { shape, tone: "accent", marks: marks.filter((mark) => !isSlow(mark)), ...more },
    { shape, tone: "slow", name: "slow calls", marks: marks.filter(isSlow), ...more },
  ];
}

// The plan of some calls' dots. `scalesFor` is given those that are in the span.
function planOfDots(allMarks, span, scalesFor) {
  const marks = allMarks.filter(({ call }) => isInSpan(span, call.start));
  const layers = slowAndOtherLayers("dots", marks, ({ call }) => call.isSlow);
  // With no dots to show, the axes stay as they are without a zoom.
  return { ...scalesFor(marks.length ? marks : allMarks), marks, layers, empty: NO_CALLS };
}

function byX(a, b) {
  return a.x - b.x;
}

function durationScale(marks) {
  return logScale(DURATION, marks.map(({ call }) => call.duration));
}

function plotCallsOverTime(zone) {
  const marks = drawnCalls(zone).map((call) => callMark(call, call.start, call.duration)).sort(byX);
  const whole = [marks[0].x, marks.at(-1).x];
  const options = { label: "Each call's duration, over time", resting: `${CALLS_HINT} ${ZOOM_HINT}` };
  return new Plot(options, (span) => ({
    ...planOfDots(marks, span, (shown) => ({ x: timeScale(whole, span), y: durationScale(shown) })),
    clock: { whole, timeAt: (ns) => ns },
  }));
}

function drawScatter({ zone, series, name, unit }) {
  const calls = drawnCalls(zone, series);
  const axis = { name, unit, isWhole: calls.every(({ value }) => Number.isInteger(value)) };
  const fact = ({ value }) => `${name} ${figure(unit, value, unit === "count" ? DIGITS_IN_FULL : 3)}`;
  const marks = calls.map((call) => callMark(call, call.value, call.duration, fact)).sort(byX);
  const scalesFor = (shown) => ({ x: fittingScale(axis, shown.map(({ x }) => x)), y: durationScale(shown) });
  const options = { label: `Each call's duration, against ${name}`, resting: CALLS_HINT };
  return new Plot(options, (span) => planOfDots(marks, span, scalesFor)).element;
}

// Each category has a row, so that its name has room at any width.
function drawCategories({ zone, series, name, levels }) {
  const fact = ({ value }) => `${name} ${levels[value]}`;
  const marks = drawnCalls(zone, series).map((call, at) => {
    // The dots are spread over the lower part of their row, so that they do not hide each other.
    const height = levels.length - 1 - call.value + 0.12 + 0.4 * ((at * 0.618) % 1);
    return callMark(call, call.duration, height, fact);
  }).sort(byX);
  const scalesFor = (shown) => ({ x: durationScale(shown), y: new Scale({ name, levels }, 0, levels.length) });
  const height = Math.max(LEVEL_HEIGHT * levels.length, PLOT_HEIGHT);
  const options = { label: `Each call's duration, for each ${name}`, resting: CALLS_HINT, height };
  return new Plot(options, (span) => planOfDots(marks, span, scalesFor)).element;
}

// Each bin has its edges, its true count and its drawn calls.
function histogramBins({ zone, edges, counts }) {
  const bins = counts.map((count, at) => ({ from: edges[at], to: edges[at + 1], count, calls: [] }));
  const starts = edges.slice(0, -1);
  for (const call of drawnCalls(zone)) bins[bandOf(starts, call.duration)].calls.push(call);
  return bins;
}

// A bin's count in a span. It is exact unless it has to be made from a sample of the bin's calls.
function countIn(span, { count, calls: drawn }) {
  const calls = drawn.filter(({ start }) => isInSpan(span, start));
  if (!span) return { calls, count, mark: "" };
  if (drawn.length === count) return { calls, count: calls.length, mark: "" };
  return { calls, count: Math.round(sumOf(calls.map(({ weight }) => weight))), mark: "~" };
}

// Both scales are logarithmic, or one slow call among millions would have no height.
function drawHistogram(block) {
  const { zone, edges } = block;
  const { slow_from } = DATA.zones[zone].dots;
  const bins = histogramBins(block);
  const word = distinctFigures("time", edges.map(Math.round));
  const range = ({ from, to }) => rangeInWords(Math.round(from), Math.round(to), word);
  // If all the calls took the same time, their one bar must still have a width.
  const widening = edges[0] === edges.at(-1) ? 1.02 : 1;
  const table = make("div");

  function barOf(bin, span) {
    const { calls, count, mark } = countIn(span, bin);
    return {
      bin,
      calls,
      x: bin.from,
      y: count,
      left: bin.from / widening,
      right: bin.to * widening,
      cell: [mark + count.toLocaleString("en"), count],
      describe: () => `${mark}${countOf(count, "call")} took ${range(bin)}`,
      open: calls.length ? () => openCall(slowestOf(calls).number) : null,
    };
  }

  function plan(span) {
    const marks = bins.map((bin) => barOf(bin, span)).filter(({ y }) => y);
    const rows = marks.map(({ bin, cell }) => ({ name: range(bin), level: 0, cells: [cell] }));
    table.replaceChildren(...drawBlocks([{ ...block.table, rows }]));
    const isSlow = ({ bin }) => slow_from != null && (bin.to > slow_from || bin === bins.at(-1));
    return {
      x: logScale(DURATION, edges),
      y: logScale({ name: "calls", unit: "count", isWhole: true }, [0.6, 2, ...marks.map(({ y }) => y)]),
      marks,
      layers: slowAndOtherLayers("bars", marks, isSlow, { gap: 1 }),
      note: span && estimateNote(zone, marks.flatMap(({ calls }) => calls)),
      empty: NO_CALLS,
    };
  }

  const resting = "Point at a bar to read it, and choose it to open its slowest call.";
  const plot = new Plot({ label: "How many calls took each duration", resting }, plan);
  return make("div", {}, plot.element, make("details", {}, make("summary", {}, "As a table"), table));
}

DRAWERS.callsOverTime = ({ zone }) => plotCallsOverTime(zone).element;
DRAWERS.scatter = drawScatter;
DRAWERS.categories = drawCategories;
DRAWERS.histogram = drawHistogram;
