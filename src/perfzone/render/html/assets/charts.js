// The charts, which uPlot draws, and the heat map.

const CHART_HEIGHT = 260;
const UNITS = {
  time: [[1e9, "s"], [1e6, "ms"], [1e3, "\u00b5s"], [1, "ns"]],
  size: [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
  count: [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]],
};

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function inUnits(value, axis, digits) {
  const units = UNITS[axis.unit];
  const [size, unit] = units.find(([least]) => Math.abs(value) >= least) ?? units.at(-1);
  return value ? Number((value / size).toPrecision(digits)) + unit : "0";
}

function reading(axis, value) {
  if (value == null) return "";
  if (axis.levels) return axis.levels[Math.round(value)];
  return axis.unit === "count" ? value.toLocaleString("en") : inUnits(value, axis, 4);
}

function ruler(axis, options = {}) {
  const line = { stroke: colour("line"), width: 1 };
  const values = (_, ticks) => ticks.map((tick) => (tick == null ? "" : inUnits(tick, axis, 7)));
  const space = options.size ? 36 : 72; // only the upright axis is given a size
  return { stroke: colour("faint"), grid: line, ticks: line, values, space, size: 36, ...options };
}

// The multiples of each power of ten. Sizes start again at each unit, so that 1MiB follows 100KiB.
function roundNumbers(axis, steps) {
  const power = (at) => (axis.unit === "size" ? 1024 ** Math.floor(at / 3) * 10 ** (at % 3) : 10 ** at);
  return Array.from({ length: 19 }, (_, at) => steps.map((step) => step * power(at))).flat();
}

// On a logarithmic scale, at 1, 2 and 5 if there is room, or else at each power of ten or fewer.
function logarithmic(axis, most, options = {}) {
  const splits = (_, __, low, high) => {
    const within = (steps) => roundNumbers(axis, steps)
      .filter((tick) => Number.isInteger(tick) && tick >= low && tick <= high);
    const choices = [[1, 1.5, 2, 3, 4, 5, 6, 8], [1, 2, 5], [1, 3], [1]].map(within);
    return choices.find((ticks) => ticks.length <= most) ?? choices.at(-1).filter((_, at) => at % 2);
  };
  return ruler(axis, { splits, filter: (_, ticks) => ticks, ...options });
}

function padded(_, low, high) {
  const margin = (high - low) * 0.03 || Math.max(Math.abs(high) * 0.1, 1);
  return [low - margin, high + margin];
}

function series(axis, label, tone, more) {
  return { label, stroke: colour(tone), value: (_, value) => reading(axis, value), ...more };
}

function wholeSteps(axis) {
  if (axis.unit === "size") return { incrs: Array.from({ length: 60 }, (_, power) => 2 ** power) };
  const isWhole = axis.values.every((value) => value == null || Number.isInteger(value));
  return isWhole ? { incrs: roundNumbers(axis, [1, 2, 5]) } : {};
}

function dots({ x, ys: [y], slow_from, scatter }) {
  // Calls of one category are spread sideways, so that they do not hide each other.
  const spread = (value, at) => (x.levels ? value + ((at * 0.618) % 1 - 0.5) * 0.6 : value);
  const points = x.values.flatMap((value, at) => (value == null ? [] : [[spread(value, at), y.values[at]]]));
  points.sort((a, b) => a[0] - b[0]);
  const part = (slow) => points.map(([, ns]) => (ns >= (slow_from ?? Infinity) === slow ? Math.max(ns, 1) : null));
  const dotted = (tone, alpha) => ({
    paths: () => null,
    fill: colour(tone),
    points: { show: true, size: 5, width: 0, fill: colour(tone).trim() + alpha },
  });
  const fitted = (chart, name) => {
    const room = Math.max(Math.floor(chart.width / x.levels.length / 8), 2);
    return name.length > room ? `${name.slice(0, room - 1)}\u2026` : name;
  };
  const categories = x.levels && {
    splits: () => [...x.levels.keys()], values: (chart) => x.levels.map((name) => fitted(chart, name)),
  };
  const [least, most] = [points[0][0], points.at(-1)[0]];
  const isWide = scatter && !x.levels && least >= 1 && most > 100 * least;
  const powers = { time: false, distr: 3, range: (_, low, high) => [(low ?? 1) / 1.3, (high ?? 1) * 1.3] };
  const even = { time: false, range: x.levels ? () => [-0.5, x.levels.length - 0.5] : padded };
  return {
    data: [points.map(([value]) => value), part(false), part(true)],
    scales: { x: isWide ? powers : even, y: { ...powers } },
    axes: [isWide ? logarithmic(x, 6) : ruler(x, categories || wholeSteps(x)), logarithmic(y, 8, { size: 60 })],
    series: [
      series(x, x.name, "text"),
      series(y, y.name, "accent", dotted("accent", "a0")),
      series(y, "slow", "slow", dotted("slow", "e0")),
    ],
  };
}

function fromZero(x, y, least = 0) {
  return {
    scales: { x: { time: false, range: padded }, y: { range: (_, __, high) => [0, Math.max(high, least, 1) * 1.1] } },
    axes: [ruler(x, wholeSteps(x)), ruler(y, { size: 60, ...wholeSteps(y) })],
  };
}

function lines({ x, ys, limit }) {
  const data = [x.values, ...ys.map((y) => y.values)];
  const drawn = ys.map((y, at) => series(y, y.name, at ? "slow" : "accent", { width: 1.5 }));
  if (limit) {
    data.push(x.values.map(() => limit));
    drawn.push(series(ys[0], "budget", "slow", { dash: [6, 4], width: 1.5, points: { show: false } }));
  }
  return { data, ...fromZero(x, ys[0], limit ?? 0), series: [series(x, x.name, "text"), ...drawn] };
}

function filled(axis, label, tone, paths) {
  return series(axis, label, tone, { fill: colour(tone), width: 0, paths, points: { show: false } });
}

function bars({ x, ys: [y], marked }) {
  const part = (wanted) => y.values.map((value, at) => ((x.values[at] === marked) === wanted ? value : null));
  const paths = uPlot.paths.bars({ size: [0.7, 80, 1] }), frame = fromZero(x, y);
  frame.scales.x.range = (_, low, high) => [low - 0.6, high + 0.6];
  return {
    data: [x.values, part(false), part(true)],
    ...frame,
    series: [series(x, x.name, "text"), filled(y, y.name, "accent", paths), filled(y, "straggler", "slow", paths)],
  };
}

// Both scales are logarithmic, or one slow call among millions would have no height.
function histogram({ x, ys: [y], slow_from }) {
  const edges = x.values.map((ns) => Math.max(ns, 1));
  if (edges[0] === edges.at(-1)) edges.splice(0, 2, edges[0] / 1.05, edges[0] * 1.05);
  const middles = y.values.map((_, at) => Math.sqrt(edges[at] * edges[at + 1]));
  const isSlow = (at) => slow_from != null && x.values[at + 1] > slow_from;
  const part = (slow) => y.values.map((calls, at) => (calls && isSlow(at) === slow ? calls : null));
  const paths = (chart, index) => {
    const fill = new Path2D(), floor = chart.bbox.top + chart.bbox.height;
    chart.data[index].forEach((calls, at) => {
      if (calls == null) return;
      const [left, right] = [at, at + 1].map((edge) => chart.valToPos(edges[edge], "x", true));
      const top = chart.valToPos(calls, "y", true);
      fill.rect(left, top, Math.max(right - left - 1, 1), floor - top);
    });
    return { fill };
  };
  const span = (_, __, ___, at) => (at == null ? "" : `${reading(x, x.values[at])} to ${reading(x, x.values[at + 1])}`);
  return {
    data: [middles, part(false), part(true)],
    cursor: { drag: { x: false } },
    scales: {
      x: { time: false, distr: 3, range: () => [edges[0] / 1.2, edges.at(-1) * 1.2] },
      y: { distr: 3, range: (_, __, high) => [0.6, Math.max(high, 2) * 1.3] },
    },
    axes: [logarithmic(x, 6), logarithmic(y, 7, { size: 60 })],
    series: [{ label: x.name, value: span }, filled(y, "calls", "accent", paths), filled(y, "slow", "slow", paths)],
  };
}

function drawChart(block, plan) {
  return drawPlot("chart", `${block.ys.map((y) => y.name).join(" and ")} against ${block.x.name}`, () => plan(block));
}

// It is drawn once it has a width, and again if that or the theme changes.
function drawPlot(style, label, plan) {
  const place = make("div", { class: style, role: "img", "aria-label": label });
  place.redraw = () => {
    place.chart?.destroy();
    place.chart = null;
    if (!place.clientWidth) return;
    const { data, ...options } = plan();
    const size = { width: place.clientWidth, height: CHART_HEIGHT, padding: [8, 24, 0, 0] };
    place.chart = new uPlot({ ...size, ...options }, data, place);
  };
  const onResize = () => place.chart?.width !== place.clientWidth && place.redraw();
  new ResizeObserver(() => requestAnimationFrame(onResize)).observe(place);
  return place;
}

function drawHeat({ name, rows, columns, percents }) {
  const mark = (texts, at, every) => make("th", {}, at % every ? "" : texts[at]);
  const body = percents.map((cells, row) =>
    make("tr", {}, mark(rows, row, 3), cells.map((percent, column) => make("td", {
      style: `--shade: ${Math.round(10 * Math.sqrt(percent))}%`,
      title: `${percent}% of the calls with ${name} near ${columns[column]} took about ${rows[row]}`,
    }))));
  const foot = make("tr", {}, make("th"), columns.map((_, column) => mark(columns, column, 4)));
  const caption = make("caption", {}, `duration, given ${name}`);
  return make("table", { class: "heat" }, caption, make("tbody", {}, body.reverse(), foot));
}
