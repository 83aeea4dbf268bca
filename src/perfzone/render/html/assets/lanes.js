// The lanes of the machine's notes. They line up with the chart of calls above them, and all read
// out the same moment.

const LANE_HEIGHT = 40;
const LANE_UNITS = {
  share: (value) => `${inDigits(100 * value, 2)}%`,
  cpus: (value) => `${inDigits(value, 2)} ${value > 1 ? "CPUs" : "CPU"}`,
  size: (value) => figure("size", value),
  rate: (value) => `${figure("size", value)}/s`,
};

// A mark for each step between two edges. `describe` is given the step's place.
function stepMarks(edges, values, describe) {
  return values.map((y, at) => {
    const [left, right] = [edges[at], edges[at + 1]];
    return { x: (left + right) / 2, y, left, right, describe: () => describe(at) };
  });
}

// `whole` is the extent of time that all the lanes share.
function plotLane(edges, { name, unit, values, limit, is_own }, whole, isLast) {
  const word = LANE_UNITS[unit];
  const peak = Math.max(...values);
  const top = Math.max(peak, limit ?? 0, unit === "share" || unit === "cpus" ? 1 : 0);
  const allMarks = stepMarks(edges, values, (at) => {
    const ends = [edges[at], edges[at + 1]];
    return `${values[at] == null ? "No note" : word(values[at])} from ${rangeInWords(...ends, distinctFigures("time", ends))}`;
  });

  function plan(span) {
    const x = timeScale(whole, span);
    const marks = marksOn(x, allMarks);
    return {
      x,
      y: new Scale({ name }, 0, top),
      yTicks: [{ fraction: 0, label: "" }, { fraction: 1, label: word(top).replace("/s", "") }],
      marks,
      layers: [{ shape: "bars", tone: is_own ? "accent" : "withheld", marks }],
      clock: { whole, timeAt: (ns) => ns },
    };
  }
  const resting = `At most ${word(peak)}`;
  const plot = new Plot({ label: `${name}, over time`, resting, height: LANE_HEIGHT, hasTimeLabels: isLast }, plan);
  plot.element.classList.add("lane");
  return plot;
}

// `zone` is the place of the zone whose calls go above the lanes, or null.
function drawLanes({ zone }) {
  const calls = zone == null ? null : plotCallsOverTime(zone);
  const whole = calls?.plan.clock.whole ?? extentOf(DATA.machine.flatMap(({ edges }) => edges));
  const element = make("div", { class: "lanes" }, calls?.element);
  if (calls) element.append(make("h3", {}, "What the machine did meanwhile"));
  element.append(drawNotes(["A lane that is named after a program has the CPU time that it used."]));
  const plots = [];
  for (const { name, edges, lanes } of DATA.machine) {
    if (name != null) element.append(make("h3", {}, name));
    for (const lane of lanes) {
      plots.push(plotLane(edges, lane, whole, lane === lanes.at(-1)));
      element.append(plots.at(-1).element);
    }
  }
  if (calls) calls.followers = plots;
  for (const plot of plots) plot.followers = plots.filter((other) => other !== plot);
  return element;
}

DRAWERS.lanes = drawLanes;
