// What a mouse, a finger and the keyboard do to a plot: read a mark, open it, and zoom.

const OPENING_REACH = 32; // A mark that is more pixels away is read out, but a click does not open it.
const LEAST_DRAGS = { mouse: 6, touch: 16, pen: 10 };
const PAGES_OF_MARKS = 10;

// The mark that is nearest to a pointer, and how far away it is in pixels. A bar or a step takes
// the whole height of the chart, so that a low one is easy to choose.
function nearestMark(plot, { clientX, clientY }) {
  const { x, y, marks } = plot.plan;
  const box = plot.canvas.over.getBoundingClientRect();
  const rightOfPointer = (value) => box.left + box.width * x.fraction(value) - clientX;
  let nearest = { mark: null, distance: Infinity };
  for (const mark of marks) {
    const distance = mark.left == null
      ? Math.hypot(rightOfPointer(mark.x), box.bottom - box.height * y.fraction(mark.y) - clientY)
      : Math.max(rightOfPointer(mark.left), -rightOfPointer(mark.right), 0);
    if (distance < nearest.distance) nearest = { mark, distance };
  }
  return nearest;
}

// The style sheet leaves upward and downward swipes to the browser, which cancels the pointer and
// scrolls. So only a sideways swipe is a drag.
function listenToPointer(plot) {
  const { area } = plot;
  let press = null; // where the pointer went down, and the mark that a click would open

  function readAt(event) {
    const { mark, distance } = nearestMark(plot, event);
    const canOpen = Boolean(mark?.open) && distance <= OPENING_REACH;
    if (mark !== plot.current) plot.read(mark);
    area.classList.toggle("opens", canOpen);
    return canOpen ? mark : null;
  }

  // The ends of the drag as fractions of the axis, or null if it is too short to be one.
  function draggedTo(event) {
    if (!press || !plot.plan.clock) return null;
    if (Math.abs(event.clientX - press.x) < (LEAST_DRAGS[event.pointerType] ?? LEAST_DRAGS.mouse)) return null;
    const box = plot.canvas.over.getBoundingClientRect();
    return extentOf([press.x, event.clientX].map((x) => clampFraction((x - box.left) / box.width)));
  }

  function showDrag(ends) {
    const [from, to] = ends ?? [0, 0];
    const { clientWidth, clientHeight } = plot.canvas.over;
    plot.canvas.setSelect({ left: from * clientWidth, width: (to - from) * clientWidth, top: 0, height: clientHeight }, false);
  }

  const listeners = {
    pointerdown(event) {
      if (event.button !== 0 || !event.isPrimary) return;
      press = { x: event.clientX, mark: readAt(event) };
      // The drag then goes on beyond the chart's edges.
      area.setPointerCapture(event.pointerId);
    },
    pointermove(event) {
      readAt(event);
      if (!area.hasPointerCapture(event.pointerId)) return;
      const ends = draggedTo(event);
      showDrag(ends);
      if (press && (ends || Math.abs(event.clientX - press.x) > OPENING_REACH)) press.mark = null;
    },
    pointerup(event) {
      const ends = draggedTo(event);
      showDrag(null);
      if (!ends) return;
      press = null;
      const { x, clock } = plot.plan;
      zoom.to(...ends.map((fraction) => clock.timeAt(x.valueAt(fraction))));
    },
    pointercancel() {
      press = null;
      showDrag(null);
      plot.read(null);
    },
    // A finger leaves as it lifts, and what it has touched stays read out.
    pointerleave(event) {
      if (event.pointerType === "mouse" && !area.matches(":focus-visible")) plot.read(null);
    },
    click() {
      const mark = press?.mark;
      press = null;
      if (!mark) return;
      plot.read(mark);
      // The focus comes back here when the call is closed.
      area.focus({ preventScroll: true });
      mark.open();
    },
  };
  for (const [type, listener] of Object.entries(listeners)) {
    area.addEventListener(type, (event) => plot.canvas && listener(event));
  }
}

function keysInWords({ marks, clock }) {
  const keys = ["\u2190 and \u2192 move along the chart, and \u2191 and \u2193 to the next higher and lower."];
  if (marks.some(({ open }) => open)) keys.push("Enter opens.");
  if (clock) keys.push("+ and \u2212 zoom, and 0 shows the whole run.");
  return keys.join(" ");
}

function listenToKeys(plot) {
  const { area, parts } = plot;
  const byHeight = () => plot.plan.marks.filter(({ y }) => y != null).sort((a, b) => a.y - b.y);
  const highest = () => byHeight().at(-1) ?? plot.plan.marks[0];

  function step(marks, count) {
    const at = marks.indexOf(plot.current);
    plot.read(at < 0 ? highest() : marks[Math.min(Math.max(at + count, 0), marks.length - 1)]);
  }

  const page = () => Math.ceil(plot.plan.marks.length / PAGES_OF_MARKS);
  const actions = {
    ArrowLeft: () => step(plot.plan.marks, -1),
    ArrowRight: () => step(plot.plan.marks, 1),
    ArrowDown: () => step(byHeight(), -1),
    ArrowUp: () => step(byHeight(), 1),
    PageUp: () => step(plot.plan.marks, -page()),
    PageDown: () => step(plot.plan.marks, page()),
    Home: () => plot.read(plot.plan.marks[0]),
    End: () => plot.read(plot.plan.marks.at(-1)),
    Enter: () => plot.current?.open?.(),
    " ": () => plot.current?.open?.(),
    "+": () => zoomAround(plot, 1 / 2),
    "=": () => zoomAround(plot, 1 / 2), // the key that has "+" on many keyboards
    "-": () => zoomAround(plot, 2),
    0: () => zoom.reset(),
  };
  area.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });

  // Only the chart that has the focus speaks, or all that follow it would speak at once.
  area.addEventListener("focus", () => {
    parts.readout.setAttribute("aria-live", "polite");
    if (area.matches(":focus-visible")) plot.read(plot.current ?? highest());
  });
  area.addEventListener("blur", () => parts.readout.removeAttribute("aria-live"));
}

// Multiplies the span's length by `factor`, and keeps the mark that is read out in its middle.
function zoomAround({ plan: { clock }, current }, factor) {
  if (!clock) return;
  const [first, last] = clock.whole;
  const [from, to] = zoom.span() ?? clock.whole;
  const length = (to - from) * factor;
  if (length >= last - first) {
    zoom.reset();
    return;
  }
  const middle = current ? clock.timeAt(current.x) : (from + to) / 2;
  // The span reaches just past the last time, as it does not hold its own end.
  const start = Math.min(Math.max(middle - length / 2, first), last + 1 - length);
  zoom.to(start, start + length);
}
