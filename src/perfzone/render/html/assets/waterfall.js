// Rows of bars on one axis of time: a call's waterfall, and the timeline of what ran meanwhile.

const BAR_SCALE = 1000; // as in waterfalls.py
const WATERFALL_INDENT = 14, WATERFALL_DEEPEST = 8;
const BAR_TONES = { running: "mostly running", waiting: "mostly waiting", either: "running or waiting, or in the rows under it" };

function indented(depth) {
  return `padding-left: ${WATERFALL_INDENT * Math.min(depth, WATERFALL_DEEPEST)}px`;
}

// A track whose row began earlier or went on for longer gets an arrow at that end.
function drawBars({ bars, tone, start, ns }, wholeNs) {
  const percent = (parts) => `${(100 * parts) / BAR_SCALE}%`;
  const drawBar = ([left, right]) =>
    make("i", { class: tone, style: `left: min(${percent(left)}, 100% - 2px); width: ${percent(right - left)}` });
  const goesOn = start + ns > wholeNs && (bars.length === 0 || bars.at(-1)[1] === BAR_SCALE);
  const style = classes({ track: true, earlier: start < 0, later: goesOn });
  return make("div", { class: style, role: "img", "aria-label": BAR_TONES[tone] ?? "when it ran" }, bars.map(drawBar));
}

function drawSampledLine({ ns, text, source }, depth = 0) {
  const words = make("div", { style: indented(depth) }, text, source && make("code", {}, source));
  return make("tr", { class: "sampled" },
    make("th", { scope: "row" }, words), make("td"), make("td", {}, `~${figure("time", ns)}`), make("td"));
}

// The time of a call that the page can open is a link to it.
function drawWaterfallRow(row, wholeNs) {
  const time = figure("time", row.ns);
  const cells = [
    make("th", { scope: "row" }, make("div", { style: indented(row.depth) }, withLinks(...row.name))),
    make("td", {}, row.start ? figure("time", row.start) : "0"),
    make("td", {}, row.call == null ? time : callLink(row.call, time)),
    make("td", {}, drawBars(row, wholeNs)),
  ];
  return [make("tr", {}, cells), ...(row.lines ?? []).map((line) => drawSampledLine(line, row.depth + 1))];
}

// Each lane has `rows`, and may have a `name`.
function drawWaterfall(lanes, wholeNs) {
  const marks = [0, 0.5, 1].map((share) => make("span", {}, share ? figure("time", Math.round(share * wholeNs)) : "0"));
  const axis = make("th", { scope: "col" }, make("div", { class: "axis" }, marks));
  const bodies = lanes.map(({ name, rows }) => make("tbody", {},
    name && make("tr", { class: "lane-name" }, make("th", { scope: "rowgroup", colspan: 4 }, name)),
    rows.flatMap((row) => drawWaterfallRow(row, wholeNs))));
  const head = make("thead", {}, make("tr", {}, drawHeadings(DATA.calls.waterfall), axis));
  return make("table", { class: "waterfall" }, head, bodies);
}

function drawBarKey(rows) {
  const tones = Object.entries(BAR_TONES).filter(([tone]) => rows.some((row) => row.tone === tone));
  return make("p", { class: "note bar-key" }, tones.map(([tone, words]) => make("span", {}, make("i", { class: tone }), words)));
}

// `noun` is "call" or "frame".
function drawMeanwhile({ lanes, has_more }, wholeNs, noun) {
  const tooShort = `A call that overlapped less than ${DATA.calls.least_percent}% of this ${noun} may be left out.`;
  if (!lanes.length) return drawNotes([`No other recorded call was found at that time. ${tooShort}`]);
  const more = has_more ? "More calls ran than these, which are the longest of each zone. " : "";
  return [drawWaterfall(lanes, wholeNs), drawNotes([more + tooShort])];
}
