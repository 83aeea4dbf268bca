// The one mechanism behind every chart. A chart is a function from the reader's span of time to a
// plan, and this draws the plan and reads out its marks. plot-input.js handles the reader's input.
//
// A plan has:
//   x, y     The scales.
//   layers   What is painted, each with a `shape` from PAINTERS, a `tone`, its `marks` and, to be
//            in the legend, a `name`.
//   marks    What can be read, in order of x. Each has `x`, `y`, `describe()`, and `open()` if it
//            can be chosen. A bar or a step also has `left` and `right`.
//   clock    If x runs with time: the `whole` extent of the chart's time, and `timeAt(x)`.
//   yTicks   Optional ticks, in place of those that ticks.js would choose.
//   note     Optional words for under the chart. `empty` is shown if there are no marks.

const PLOT_HEIGHT = 240;
const PLOT_GUTTER = 62; // It is the same for all, so that charts above one another line up.
const PLOT_OVERHANG = 16;
const DOT_RADIUS = 2.5;
const KEPT_END = 12; // characters

// Each paints a layer's marks. `at` gives positions on the canvas.
const PAINTERS = {
  dots(context, marks, at) {
    context.globalAlpha = 0.75;
    for (const { x, y } of marks) {
      context.beginPath();
      context.arc(at.x(x), at.y(y), DOT_RADIUS * at.pixel, 0, 2 * Math.PI);
      context.fill();
    }
  },

  // A bar is at least a pixel each way, so that a brief event of a long run can be seen.
  bars(context, marks, at, { gap = 0 }) {
    for (const { left, right, y } of marks.filter((mark) => mark.y)) {
      const [from, to] = [left, right].map((x) => Math.round(at.x(x)));
      const height = Math.max(at.floor - at.y(y), at.pixel);
      context.fillRect(from, at.floor - height, Math.max(to - from - gap * at.pixel, at.pixel), height);
    }
  },

  // A line is broken where a value is missing. It is level along a mark that has a width.
  line(context, marks, at, { dash = [] }) {
    context.beginPath();
    marks.forEach(({ x, y, left = x, right = x }, index) => {
      if (y == null) return;
      if (marks[index - 1]?.y == null) context.moveTo(at.x(left), at.y(y));
      else context.lineTo(at.x(left), at.y(y));
      context.lineTo(at.x(right), at.y(y));
    });
    context.lineWidth = 1.5 * at.pixel;
    context.lineCap = context.lineJoin = "round";
    context.setLineDash(dash.map((length) => length * at.pixel));
    context.stroke();
  },
};

function toneColour(tone) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`);
}

function clampFraction(fraction) {
  return Math.min(Math.max(fraction, 0), 1);
}

// The marks that reach into the scale's range.
function marksOn({ low, high }, marks) {
  return marks.filter(({ x, left, right }) => (left == null ? x >= low && x <= high : right > low && left < high));
}

class Plot {
  current = null; // the mark that is read out
  followers = []; // other plots, which read out the same time as this one

  // `label` names it for a screen reader, and `resting` is read out while no mark is. Without
  // `hasTimeLabels`, it relies on the labels of a chart under it.
  constructor({ label, resting, height = PLOT_HEIGHT, hasTimeLabels = true }, makePlan) {
    Object.assign(this, { resting, height, hasTimeLabels, makePlan });
    this.area = make("div", { class: "plot", tabindex: 0, role: "application", "aria-label": label });
    this.area.plot = this;
    this.parts = {
      heading: make("div", { class: "chart-heading" }),
      xName: make("p", { class: "axis-name" }),
      readout: make("p", { class: "readout" }),
      keys: make("p", { class: "chart-keys" }),
      note: make("p", { class: "note" }),
    };
    this.cursor = make("div", { class: "plot-cursor", hidden: "" });
    const { heading, ...under } = this.parts;
    this.element = make("figure", { class: "chart" }, heading, this.area, Object.values(under));

    listenToPointer(this);
    listenToKeys(this);
    state.watch(this.element, zoom.keys, () => this.replan());
    const onResize = () => this.canvas?.width !== this.area.clientWidth && this.draw();
    new ResizeObserver(() => requestAnimationFrame(onResize)).observe(this.area);
    this.replan();
  }

  replan() {
    const plan = (this.plan = this.makePlan(zoom.span()));
    const named = plan.layers.filter(({ name, marks }) => name && marks.length);
    const legend = named.map(({ name, tone, shape }) =>
      make("span", { class: `legend of-${shape}`, style: `--tone: var(--${tone})` }, name));
    this.parts.heading.replaceChildren(make("span", { class: "axis-name" }, plan.y.title), ...legend);
    this.parts.xName.textContent = this.hasTimeLabels ? plan.x.title : "";
    this.parts.note.textContent = plan.note ?? "";
    this.parts.keys.textContent = keysInWords(plan);
    this.area.setAttribute("aria-description", keysInWords(plan));
    // The height is known before the width, so the page does not jump as the chart is drawn.
    this.area.style.height = `${this.height + this.#labelsHeight()}px`;
    this.draw();
    this.#show(plan.marks.includes(this.current) ? this.current : null);
  }

  // uPlot lays out the axes and the canvas. Its scales run from 0 to 1, and ours give the fractions.
  draw() {
    this.canvas?.destroy();
    this.canvas = null;
    const width = this.area.clientWidth;
    if (!width) return;
    const { x, y } = this.plan;
    const left = y.axis.levels ? PLOT_OVERHANG : PLOT_GUTTER;
    const [above, below] = [TICK_HEIGHT / 2, this.#labelsHeight()];
    const across = chooseTicks(x, width - left - PLOT_OVERHANG, "across", PLOT_OVERHANG);
    const upright = this.plan.yTicks ?? chooseTicks(y, this.height - above, "upright");
    const fractions = { time: false, range: () => [0, 1] };
    this.canvas = new uPlot({
      width,
      height: this.height + below,
      padding: [above, PLOT_OVERHANG, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: fractions, y: fractions },
      // The labels that go across are low enough to clear an upright one in the corner.
      axes: [rulerOf(across, { size: below, gap: 9 }, this.hasTimeLabels), rulerOf(upright, { size: left, gap: 4 })],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [(canvas) => this.#paint(canvas)] },
    }, [[0, 1], [0, 1]], this.area);
    this.canvas.over.append(this.cursor, ...this.#overlays());
  }

  // Reads out a mark, or none, and has the followers read out its time.
  read(mark) {
    this.#show(mark);
    for (const follower of this.followers) {
      follower.#show(mark && follower.plan.marks.find(({ left, right }) => left <= mark.x && mark.x < right));
    }
  }

  #show(mark) {
    this.current = mark ?? null;
    this.parts.readout.textContent = mark ? mark.describe() : this.resting;
    this.parts.readout.classList.toggle("resting", !mark);
    this.cursor.hidden = !mark;
    if (!mark) return;
    const { x, y } = this.plan;
    const isDot = mark.left == null;
    const [left, right] = [mark.left ?? mark.x, mark.right ?? mark.x].map((value) => clampFraction(x.fraction(value)));
    this.cursor.className = `plot-cursor ${isDot ? "ring" : "band"}`;
    this.cursor.style.left = `${100 * left}%`;
    this.cursor.style.width = isDot ? "" : `${100 * (right - left)}%`;
    this.cursor.style.bottom = isDot ? `${100 * y.fraction(mark.y)}%` : "";
  }

  #labelsHeight() {
    if (!this.hasTimeLabels) return TICK_HEIGHT / 2;
    return this.plan.x.axis.originMs == null ? 26 : 44;
  }

  #paint({ ctx: context, bbox }) {
    const { x, y, layers } = this.plan;
    const at = {
      x: (value) => bbox.left + bbox.width * clampFraction(x.fraction(value)),
      y: (value) => bbox.top + bbox.height * (1 - clampFraction(y.fraction(value))),
      floor: bbox.top + bbox.height,
      pixel: uPlot.pxRatio,
    };
    for (const layer of layers) {
      context.save();
      context.fillStyle = context.strokeStyle = toneColour(layer.tone);
      PAINTERS[layer.shape](context, layer.marks, at, layer);
      context.restore();
    }
  }

  // A category's name goes above its row, where it has the chart's whole width.
  #overlays() {
    const { y, marks, empty } = this.plan;
    const names = (y.axis.levels ?? []).map((name, row, { length }) =>
      make("div", { class: "level", style: `top: ${(100 * row) / length}%` }, cutInTheMiddle(name)));
    return marks.length || !empty ? names : [make("p", { class: "plot-empty" }, empty)];
  }
}

// Names often differ only at their ends, so one that does not fit keeps its end.
function cutInTheMiddle(name) {
  const characters = [...name];
  const parts = [characters.slice(0, -KEPT_END), characters.slice(-KEPT_END)];
  return parts.map((part) => make("span", {}, part.join("")));
}

// uPlot's description of an axis that has these ticks. It is `size` pixels thick, and its labels
// are `gap` pixels from the plot.
function rulerOf(ticks, { size, gap }, hasLabels = true) {
  return {
    size,
    gap,
    space: 1,
    font: TICK_FONT,
    stroke: toneColour("faint"),
    grid: { stroke: toneColour("line"), width: 1 },
    ticks: { show: false },
    splits: () => ticks.map(({ fraction }) => fraction),
    values: () => ticks.map(({ label }) => (hasLabels ? label : null)),
  };
}

// A canvas does not follow the style sheet, so it is painted again when the theme changes.
new MutationObserver(() => document.querySelectorAll(".plot").forEach(({ plot }) => plot.draw()))
  .observe(document.documentElement, { attributeFilter: ["data-theme"] });
