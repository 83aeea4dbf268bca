// The lanes of the machine's notes. They share their time axis with the chart of calls above them.

const LANE_HEIGHT = 40;
const LANE_UNITS = {
  share: (value) => `${Number((100 * value).toPrecision(2))}%`,
  cpus: (value) => `${Number(value.toPrecision(2))} ${value > 1 ? "CPUs" : "CPU"}`,
  size: (value) => inUnits(value, { unit: "size" }, 3),
  rate: (value) => `${inUnits(value, { unit: "size" }, 3)}/s`,
};
let laneGroups = 0;

// Gives several charts one range of time and one cursor. Zooming any of them zooms them all.
class SharedTime {
  constructor(times) {
    const [first, last] = times.reduce(([low, high], ns) => [Math.min(low, ns), Math.max(high, ns)], [Infinity, 0]);
    this.whole = this.range = padded(null, first, last);
    this.key = `lanes-${laneGroups++}`;
    this.charts = new Set();
  }

  zoom(range) {
    this.range = range;
    this.charts.forEach((chart) => chart.setScale("x", { min: range[0], max: range[1] }));
  }

  join(options) {
    const onSelect = (chart) => {
      const { left, width } = chart.select;
      if (width <= 0) return;
      chart.setSelect({ left: 0, width: 0 }, false);
      this.zoom([left, left + width].map((position) => chart.posToVal(position, "x")));
    };
    const sync = { key: this.key, filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } };
    const bind = { dblclick: () => () => this.zoom(this.whole) };
    return {
      ...options,
      scales: { ...options.scales, x: { time: false, range: () => this.range } },
      cursor: { y: false, ...options.cursor, drag: { setScale: false }, sync, bind },
      hooks: {
        ...options.hooks,
        init: [(chart) => this.charts.add(chart)],
        destroy: [(chart) => this.charts.delete(chart)],
        setSelect: [onSelect],
      },
    };
  }
}

function drawLane(edges, { name, unit, values, limit, is_own }, time, isLast) {
  const words = LANE_UNITS[unit], peak = Math.max(...values), x = { unit: "time" };
  const top = Math.max(peak, limit ?? 0, unit === "share" || unit === "cpus" ? 1 : 0);
  const figure = make("span");
  const showFigure = (chart) => {
    const ns = chart?.cursor.left >= 0 ? chart.posToVal(chart.cursor.left, "x") : null;
    const value = values[edges.findLastIndex((edge) => edge <= ns)];
    figure.textContent = ns == null ? `up to ${words(peak)}` : value == null ? "no note" : words(value);
  };
  showFigure();

  // A step is at least a pixel wide, so that a brief event of a long run can be seen.
  const paths = (chart) => {
    const fill = new Path2D(), floor = chart.valToPos(0, "y", true);
    values.forEach((value, at) => {
      if (!value) return;
      const [left, right] = [at, at + 1].map((edge) => Math.round(chart.valToPos(edges[edge], "x", true)));
      const [from, to] = [Math.max(left, 0), Math.min(Math.max(right, left + 1), chart.ctx.canvas.width)];
      const height = Math.max(floor - chart.valToPos(value, "y", true), 1);
      if (to > from) fill.rect(from, floor - height, to - from, height);
    });
    return { fill };
  };
  const plan = () => time.join({
    data: [edges, [...values, null]],
    height: LANE_HEIGHT + (isLast ? 30 : 0),
    padding: [6, 24, 1, 0],
    legend: { show: false },
    cursor: { points: { show: false } },
    hooks: { setCursor: [showFigure] },
    scales: { y: { range: () => [0, top] } },
    axes: [
      ruler(x, isLast ? { size: 30, space: 72 } : { size: 0, space: 72, values: () => [], ticks: { show: false } }),
      ruler(x, { size: 60, splits: () => [0, top], values: () => ["", words(top).replace("/s", "")], gap: 4, ticks: { show: false } }),
    ],
    series: [{}, filled({ unit }, name, is_own ? "accent" : "withheld", paths)],
  });
  return make("div", { class: "lane" }, make("p", {}, make("span", {}, name), figure), drawPlot("plot", `${name}, over time`, plan));
}

function drawLanes({ calls }, view) {
  const hosts = DATA.machine, time = new SharedTime(calls ? calls.x.values : hosts.flatMap(({ edges }) => edges));
  const lanes = hosts.map(({ name, edges, lanes }) => [
    name == null ? null : make("h3", {}, name),
    ...lanes.map((lane) => drawLane(edges, lane, time, lane === lanes.at(-1))),
  ]);
  if (calls) view.ys = calls.ys;
  return make("div", { class: "lanes" }, calls && drawChart(calls, (block) => time.join(dots(block))), ...lanes);
}
