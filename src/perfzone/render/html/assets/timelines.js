// A series of a service's history: its percentiles and its rates, against the reader's wall clock.

const TIMELINE_HEIGHTS = { times: 200, rates: 100 };

// As in "Fri 2027-01-01 14:05 to 14:06".
function stepInWords(from, to) {
  const weekday = from.toLocaleDateString("en", { weekday: "short" });
  const toDay = dayOf(to) === dayOf(from) ? "" : `${dayOf(to)} `;
  return `${weekday} ${dayOf(from)} ${timeOfDay(from)} to ${toDay}${timeOfDay(to)}`;
}

// `lines` are each a name, a tone and a value for each step. The keyboard ranks steps by the first.
function plotTimeline({ edges: edgesMs }, axis, scaleOf, lines, options) {
  const origin = DATA.origin_ms;
  const edges = edgesMs.map((ms) => (ms - origin) * 1e6);
  const whole = [edges[0], edges.at(-1)];

  function describe(at) {
    const when = stepInWords(new Date(edgesMs[at]), new Date(edgesMs[at + 1]));
    const known = lines.filter(({ values }) => values[at] != null);
    const figures = known.map(({ name, values }) => {
      const value = figure(axis.unit, values[at]);
      return axis.unit === "time" ? `${name} ${value}` : `${value} ${name}`;
    });
    return `${when}: ${figures.join(", ") || "nothing is recorded"}`;
  }
  const allMarks = lines.map(({ values }) => stepMarks(edges, values, describe));

  function plan(span) {
    const firstDay = dayOf(wallDate(origin, (span ?? whole)[0]));
    const x = timeScale(whole, span, { name: `your local time, from ${firstDay}`, originMs: origin });
    const layers = lines.map(({ name, tone }, at) => ({ shape: "line", name, tone, marks: marksOn(x, allMarks[at]) }));
    const heights = layers.flatMap(({ marks }) => marks.map(({ y }) => y)).filter((y) => y != null);
    return {
      x,
      y: scaleOf(axis, heights),
      marks: layers[0].marks,
      layers,
      clock: { whole, timeAt: (ns) => ns },
      empty: "The history has nothing in this span of time.",
    };
  }
  return new Plot({ resting: `Point at a time to read it. ${ZOOM_HINT}`, ...options }, plan);
}

function drawTimeline(block) {
  const times = plotTimeline(block, DURATION, logScale, [
    { name: "max", tone: "faint", values: block.max },
    { name: "p99", tone: "slow", values: block.p99 },
    { name: "p50", tone: "accent", values: block.p50 },
  ], { label: "Percentiles of the duration, over time", height: TIMELINE_HEIGHTS.times });
  const fromZero = (axis, values) => fittingScale(axis, [0, ...values]);
  const rates = plotTimeline(block, { name: "rate", unit: "count" }, fromZero, [
    { name: "calls a second", tone: "accent", values: block.calls },
    { name: "errors a second", tone: "slow", values: block.errors },
  ], { label: "Calls and errors a second, over time", height: TIMELINE_HEIGHTS.rates });
  times.followers = [rates];
  rates.followers = [times];
  return make("div", { class: "timeline" }, times.element, rates.element);
}

DRAWERS.timeline = drawTimeline;
