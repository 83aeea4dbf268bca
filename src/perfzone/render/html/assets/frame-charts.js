// The charts of frames and of ranks.

const FRAMES_HINT = "Point at a frame to read it, and choose it to open it.";
const NO_FRAMES = "No drawn frame began in this span of time.";

// Where `value` lies among some rising `knowns`, the same place among `wanted`. Beyond their ends
// it goes on at their mean rate.
function interpolate(knowns, wanted, value) {
  const at = bandOf(knowns, value);
  const isInside = value >= knowns[0] && at + 1 < knowns.length;
  const [from, to] = isInside ? [at, at + 1] : [0, knowns.length - 1];
  const rate = (wanted[to] - wanted[from]) / (knowns[to] - knowns[from]) || 1;
  return wanted[at] + (value - knowns[at]) * rate;
}

// The parts of a plan that all charts of frames share. Their axis has the frames' numbers, but they
// zoom by time. `allMarks` has a mark for each of `indices`.
function planOfFrames({ indices, starts }, allMarks, span) {
  const axis = { name: "frame", unit: "count", isWhole: true };
  const lastEnd = starts.at(-1) + allMarks.at(-1).y;
  const [numbers, times] = [[...indices, indices.at(-1) + 1], [...starts, lastEnd]];
  return {
    x: span ? new Scale(axis, ...span.map((ns) => interpolate(times, numbers, ns))) : evenScale(axis, indices),
    marks: allMarks.filter((_, at) => isInSpan(span, starts[at])),
    clock: { whole: [starts[0], lastEnd], timeAt: (index) => interpolate(numbers, times, index) },
    empty: NO_FRAMES,
  };
}

// `limit` is the budget, or null.
function drawFrameTimes(block) {
  const { indices, starts, durations, limit } = block;
  const isOver = ({ y }) => limit != null && y > limit;
  const allMarks = indices.map((index, at) => ({
    x: index,
    y: durations[at],
    describe() {
      const excess = isOver(this) ? `, ${figure("time", this.y - limit)} over the budget` : "";
      return `Frame ${index}, at ${startInWords(starts[at], this.y)}, took ${figure("time", this.y)}${excess}`;
    },
    open: () => openFrame(index),
  }));

  function plan(span) {
    const shared = planOfFrames(block, allMarks, span);
    const { x, marks } = shared;
    const budget = limit == null ? [] : [{ left: x.low, right: x.high, y: limit }];
    const heights = [...(marks.length ? marks : allMarks), ...budget].map(({ y }) => y);
    return {
      ...shared,
      y: logScale({ ...DURATION, name: "frame time" }, heights),
      layers: [
        { shape: "line", tone: "usual", marks },
        { shape: "line", tone: "faint", name: `budget of ${figure("time", limit ?? 0)}`, marks: budget, dash: [5, 5] },
        { shape: "dots", tone: "accent", marks: marks.filter((mark) => !isOver(mark)) },
        { shape: "dots", tone: "slow", name: "over the budget", marks: marks.filter(isOver) },
      ],
    };
  }
  return new Plot({ label: "Each frame's time", resting: `${FRAMES_HINT} ${ZOOM_HINT}` }, plan).element;
}

function drawRankFrames(block) {
  const { indices, means, maxima, stragglers } = block;
  const allMarks = indices.map((index, at) => ({
    x: index,
    y: maxima[at],
    mean: means[at],
    describe() {
      const who = stragglers[at] == null ? "the busiest rank" : `rank ${stragglers[at]}`;
      return `In frame ${index}, ${who} was busy for ${figure("time", maxima[at])}, against a mean of ${figure("time", means[at])}`;
    },
    open: () => openFrame(index),
  }));

  function plan(span) {
    const shared = planOfFrames(block, allMarks, span);
    const { marks } = shared;
    const heights = (marks.length ? marks : allMarks).flatMap(({ y, mean }) => [y, mean]);
    return {
      ...shared,
      y: logScale({ ...DURATION, name: "busy time" }, heights),
      layers: [
        { shape: "line", tone: "accent", name: "mean of the ranks", marks: marks.map(({ x, mean }) => ({ x, y: mean })) },
        { shape: "dots", tone: "slow", name: "busiest rank", marks },
      ],
    };
  }
  return new Plot({ label: "The ranks' busy time in each frame", resting: `${FRAMES_HINT} ${ZOOM_HINT}` }, plan).element;
}

// Each rank's busy time in the slices of frames that a span touches, and words that say which.
function busyInSpan({ busy, slices }, span) {
  if (!span) return { busy };
  if (!slices) return { busy, note: "These bars are of the whole run. Only a job with frames has them for a span of time." };
  const first = bandOf(slices.edges_ns, span[0]);
  const after = slices.edges_ns.findIndex((edge) => edge >= span[1]);
  const end = after < 0 ? slices.edges_ns.length - 1 : after;
  if (end <= first) return { busy: [] };
  return {
    busy: slices.busy_ns.map((times) => times && sumOf(times.slice(first, end))),
    note: `These bars are of frames ${slices.indices[first]} to ${slices.indices[end] - 1}, on the thread that marks them.`,
  };
}

// `number` is a rank's slowest call of some zone. In a zoom, its slowest in the span is preferred.
function openCallOfRank(rank, number, span) {
  const zone = DATA.zones.findLastIndex(({ dots }) => dots.first_call <= number);
  const inSpan = drawnCalls(zone).filter((call) => call.rank === rank && isInSpan(span, call.start));
  openCall(span && inSpan.length ? slowestOf(inSpan).number : number);
}

function drawRankBars(block) {
  const { ranks, calls, straggler } = block;
  const [lowest, highest] = extentOf(ranks);

  function plan(span) {
    const { busy, note } = busyInSpan(block, span);
    const marks = ranks.flatMap((rank, at) => (busy[at] == null ? [] : {
      x: rank,
      y: busy[at],
      left: rank - 0.35,
      right: rank + 0.35,
      describe: () => `Rank ${rank} was busy for ${figure("time", busy[at])}`,
      open: calls[at] == null ? null : () => openCallOfRank(rank, calls[at], span),
    })).sort(byX);
    return {
      x: new Scale({ name: "rank", unit: "count", isWhole: true }, lowest - 0.6, highest + 0.6),
      y: fittingScale({ ...DURATION, name: "busy time" }, [0, ...marks.map(({ y }) => y)]),
      marks,
      layers: [
        { shape: "bars", tone: "accent", marks: marks.filter(({ x }) => x !== straggler) },
        { shape: "bars", tone: "slow", name: "the run's straggler", marks: marks.filter(({ x }) => x === straggler) },
      ],
      note,
      empty: span ? "No frame is in this span of time." : "No ranks are alike enough to be compared.",
    };
  }
  const resting = "Point at a bar to read it, and choose it to open that rank's slowest call.";
  return new Plot({ label: "Each rank's busy time", resting }, plan).element;
}

DRAWERS.rankFrames = drawRankFrames;
DRAWERS.rankBars = drawRankBars;
