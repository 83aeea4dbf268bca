// A series of a service's history: its percentiles and its rates, against the reader's wall clock.

const TIMELINE_HEIGHTS = { times: 220, rates: 130 };

const twoDigits = (number) => String(number).padStart(2, "0");
const dayOf = (date) => `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
const minuteOf = (date) => `${twoDigits(date.getHours())}:${twoDigits(date.getMinutes())}`;

// Each tick has its time of day, and under that the day if it differs from the last tick's.
function clockRuler() {
  const values = (_, ticks) => ticks.map((ms, at) => {
    const date = new Date(ms), day = dayOf(date);
    return at && day === dayOf(new Date(ticks[at - 1])) ? minuteOf(date) : `${minuteOf(date)}\n${day}`;
  });
  return ruler({}, { values, size: 46, space: 96 });
}

function drawTimeline({ edges, p50, p99, max, calls, errors }) {
  const time = new SharedTime(edges);
  // A step reaches from its own edge to the next, and the cursor reads the step that it is in.
  const stepAt = (chart) => {
    const at = edges.findLastIndex((edge) => edge <= chart.posToVal(chart.cursor.left, "x"));
    return Math.min(Math.max(at, 0), edges.length - 2);
  };
  const when = (_, __, ___, at) => {
    if (at == null) return "";
    const [from, to] = [edges[at], edges[at + 1]].map((ms) => new Date(ms));
    const weekday = from.toLocaleDateString("en", { weekday: "short" });
    return `${weekday} ${dayOf(from)} ${minuteOf(from)} to ${dayOf(to) === dayOf(from) ? "" : `${dayOf(to)} `}${minuteOf(to)}`;
  };
  const paths = (chart, index) => {
    const stroke = new Path2D();
    chart.data[index].forEach((value, at) => {
      if (value == null) return;
      const [left, right] = [at, at + 1].map((edge) => chart.valToPos(edges[edge], "x", true));
      const height = chart.valToPos(value, "y", true);
      stroke[chart.data[index][at - 1] == null ? "moveTo" : "lineTo"](left, height);
      stroke.lineTo(Math.max(right, left + 1), height);
    });
    return { stroke };
  };
  const plan = (height, axis, scale, upright, lines) => () => {
    const options = time.join({
      ms: 1,
      height,
      data: [edges, ...lines.map(([, , values]) => [...values, null])],
      cursor: { dataIdx: stepAt, points: { show: false } },
      scales: { y: scale },
      axes: [clockRuler(), upright()],
      series: [
        { label: "when", value: when },
        ...lines.map(([name, tone]) => series(axis, name, tone, { width: 1.5, paths, points: { show: false } })),
      ],
    });
    options.scales.x.time = true;
    return options;
  };
  const times = { unit: "time" }, rates = { unit: "count" };
  const positive = (values) => values.map((ns) => (ns == null ? null : Math.max(ns, 1)));
  const ofTimes = plan(
    TIMELINE_HEIGHTS.times, times, { distr: 3, range: (_, low, high) => [(low ?? 1) / 1.3, (high ?? 1) * 1.3] },
    () => logarithmic(times, 7, { size: 60 }),
    [["max", "faint", positive(max)], ["p99", "slow", positive(p99)], ["p50", "accent", positive(p50)]]);
  const ofRates = plan(
    TIMELINE_HEIGHTS.rates, rates, { range: (_, __, high) => [0, (high || 1) * 1.1] },
    () => ruler(rates, { size: 60 }),
    [["calls a second", "accent", calls], ["errors a second", "slow", errors]]);
  return make("div", { class: "timeline" },
    drawPlot("plot", "Percentiles, over time", ofTimes), drawPlot("plot", "Calls and errors a second, over time", ofRates));
}
