// The list of the frames that are over the budget, and the view of one frame.

const FRAME_ROWS_AT_ONCE = 200;
const FRAMES_WITHOUT_BUDGET = 10;

function toFrame(index) {
  return { frame: String(index), call: null };
}

function openFrame(index) {
  state.set(toFrame(index));
}

// A promise of the frames that the page can open, slowest first, and of their `ladder`.
async function listedFrames() {
  const listed = await unpack(DATA.frames.listed);
  let firstPart = 0;
  listed.frames ??= listed.indices.map((index, place) => {
    const frame = { index, place, firstPart, start: listed.starts[place], ns: listed.durations[place] };
    firstPart += listed.parts.lengths[place];
    return frame;
  });
  return listed;
}

// A frame's time in each path of zones, with the most extra time first.
function partsOf({ parts }, { place, firstPart }) {
  return Array.from({ length: parts.lengths[place] }, (_, offset) => {
    const at = firstPart + offset;
    const [ns, typical] = [parts.self_ns[at], parts.typical_ns?.[parts.place[at]]];
    return { ...parts.places[parts.place[at]], ns, typical, extra: ns - typical, calls: parts.calls[at] };
  });
}

// The part that grew most, if the frame is slow and that part is a fair share of why.
function mainGrowth(frame, [part]) {
  const { typical_ns, least_slowdown, least_growth } = DATA.frames;
  const isSlow = typical_ns != null && frame.ns > typical_ns * (1 + least_slowdown);
  return isSlow && part.extra >= least_growth * (frame.ns - typical_ns) ? part : null;
}

function drawPlace({ zones, thread }) {
  const links = zones.flatMap(([name, study], at) => [at ? " > " : "", zoneLink(name, study)]);
  return make("span", {}, zones.length ? links : "outside any zone", `, on ${thread}`);
}

function signedTime(ns) {
  return `${ns >= 0.5 ? "+" : ""}${figure("time", Math.round(ns) || 0)}`;
}

// ---- The list ----

// How many of all the frames are over a budget, in words. `listedOver` of the slowest are.
function describeCountOver(budget, listedOver, { step, durations_ns }) {
  const { count, slowest, budget: given } = DATA.frames;
  const rungsOver = durations_ns.filter((ns) => ns > budget).length;
  let [over, about] = [listedOver, ""];
  if (given?.ns === budget) over = given.over;
  else if (rungsOver === durations_ns.length) over = count;
  else if (listedOver === slowest) {
    over = Math.min(Math.max(Math.round((rungsOver - 0.5) * step), slowest), count - 1);
    about = step > 1 ? "About " : "";
  }
  const limit = `over the budget of ${figure("time", budget)}`;
  if (!over) return { over, sentence: `No frame is ${limit}.` };
  const share = `${((100 * over) / count).toPrecision(3)}%`;
  const frames = `${about}${over.toLocaleString("en")} of ${countOf(count, "frame")}`;
  return { over, sentence: `${frames} (${share}) ${over === 1 ? "is" : "are"} ${limit}.` };
}

function drawListedFrame(listed, frame, budget) {
  const growth = mainGrowth(frame, partsOf(listed, frame));
  const cells = [
    figure("time", frame.ns),
    budget == null ? "" : signedTime(frame.ns - budget),
    startInWords(frame.start, frame.ns),
    growth ? [`${signedTime(growth.extra)} `, drawPlace(growth)] : "",
  ];
  const name = make("th", { scope: "row" }, stateLink(toFrame(frame.index), `Frame ${frame.index}`));
  return make("tr", {}, name, cells.map((cell) => make("td", {}, cell)));
}

// A long list gets its further rows as the reader scrolls to them.
function drawFrameTable(listed, frames, budget) {
  const body = make("tbody");
  const observer = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && addRows());

  function addRows() {
    const next = frames.slice(body.rows.length, body.rows.length + FRAME_ROWS_AT_ONCE);
    body.append(...next.map((frame) => drawListedFrame(listed, frame, budget)));
    observer.disconnect();
    if (body.rows.length < frames.length) observer.observe(body.lastChild);
  }

  addRows();
  const table = frameTable(DATA.frames.list, drawHeadings(DATA.frames.list), body);
  table.className = classes({ "frame-list": true, "without-budget": budget == null });
  return table;
}

function drawFramesOver(listed, budget) {
  const { slowest, command } = DATA.frames;
  const span = zoom.span();
  const over = listed.frames.slice(0, slowest).filter(({ ns }) => ns > (budget ?? -1));
  const frames = over.filter(({ start }) => isInSpan(span, start));
  const inSpan = span ? " in the span of the zoom" : "";
  if (budget == null) {
    const hint = `Give a budget above to list every frame over it. These are the slowest${inSpan}.`;
    const table = frames.length ? drawFrameTable(listed, frames.slice(0, FRAMES_WITHOUT_BUDGET), null) : null;
    return [make("h2", {}, "The slowest frames"), drawNotes([hint]), table];
  }

  const counted = describeCountOver(budget, over.length, listed.ladder);
  const parts = [make("h2", {}, "Frames over the budget"), make("p", { role: "status" }, counted.sentence)];
  if (counted.over > over.length) {
    const cut = `To keep this page small, only the worst ${slowest.toLocaleString("en")} are listed. This lists them all:`;
    parts.push(make("p", { class: "cut" }, cut), DRAWERS.command({ text: `${command} --budget ${budget}ns --format json` }));
  }
  if (span && over.length) parts.push(drawNotes([`Of those listed, ${frames.length.toLocaleString("en")} began${inSpan}.`]));
  if (frames.length) parts.push(drawNotes(["The worst is first. Choose a frame to see its breakdown."]), drawFrameTable(listed, frames, budget));
  return parts;
}

function drawFrameList() {
  const card = make("section", { class: "card" });
  async function show() {
    const listed = await listedFrames();
    card.replaceChildren(...drawFramesOver(listed, budgetNs()).filter(Boolean));
  }
  state.watch(card, ["budget", ...zoom.keys], show);
  show();
  return card;
}

// ---- One frame ----

function describeFrame(frame, parts) {
  const [budget, typical] = [budgetNs(), DATA.frames.typical_ns];
  const growth = mainGrowth(frame, parts);
  const sentences = [];
  if (growth) sentences.push([`What grew most, by ${figure("time", Math.round(growth.extra))}, was `, drawPlace(growth), "."]);
  if (typical != null) sentences.push(`A typical frame takes ${figure("time", typical)}.`);
  if (budget != null) {
    const margin = `${figure("time", Math.abs(frame.ns - budget))} ${frame.ns > budget ? "over" : "within"}`;
    sentences.push(`This one was ${margin} the budget of ${figure("time", budget)}.`);
  }
  return make("div", { class: "plain" }, sentences.map((sentence) => make("p", {}, sentence)));
}

function drawBreakdown(parts, isCut) {
  function drawBreakdownRow(part) {
    const isCompared = part.typical != null;
    const cells = [
      figure("time", part.ns),
      isCompared ? figure("time", part.typical) : "-",
      isCompared ? signedTime(part.extra) : "-",
      part.zones.length ? figure("count", part.calls) : "",
    ];
    const name = make("th", { scope: "row" }, make("div", { class: "name" }, drawPlace(part)));
    return make("tr", {}, name, cells.map((cell) => make("td", {}, cell)));
  }

  const { breakdown, typical_ns } = DATA.frames;
  const notes = ["A call counts in the frame in which it ended."];
  if (isCut) notes.push("Only the zones that took longest or grew most are listed.");
  if (typical_ns == null) notes.push("There are too few frames to call any typical.");
  const table = frameTable(breakdown, drawHeadings(breakdown), make("tbody", {}, parts.map(drawBreakdownRow)));
  return drawPart("Where its time went", table, drawNotes([notes.join(" ")]));
}

function drawFrameCloseUp(frame, closeUp) {
  if (!closeUp) {
    const most = DATA.frames.close_ups.length.toLocaleString("en");
    return [drawNotes([`To keep this page small, only the ${most} slowest frames have lines and a timeline.`])];
  }
  const lines = make("table", { class: "waterfall lines-only" }, make("tbody", {}, closeUp.lines.map((line) => drawSampledLine(line))));
  return [
    closeUp.lines.length ? drawPart("Its lines, by the stack samples", lines) : null,
    drawPart("What ran during it", drawMeanwhile(closeUp, frame.ns, "frame")),
  ];
}

async function frameView(text) {
  const listed = DATA.frames && (await listedFrames());
  const frame = listed?.frames.find(({ index }) => index === wholeNumberIn(text));
  if (!frame) {
    const isSample = listed && listed.frames.length < DATA.frames.count;
    const why = isSample ? " The page has only the slowest frames and a sample of the others." : "";
    if (state.get("frame") === text) state.complain("frame", `The address asks for frame "${text}", which is not on this page.${why}`);
    return null;
  }
  const closeUp = await itemOf(DATA.frames.close_ups, frame.place);
  const parts = partsOf(listed, frame);
  const began = `${startInWords(frame.start, frame.ns)} into the run${closeUp ? `, at ${closeUp.wall_time}` : ""}`;
  const facts = [["began", began], ...DATA.frames.process, ["thread", listed.threads[frame.place]]];
  const to = (other) => other && toFrame(other.index);
  return {
    title: `Frame ${frame.index} took ${figure("time", frame.ns)}`,
    steps: [drawStep("Slower", to(listed.frames[frame.place - 1])), drawStep("Faster", to(listed.frames[frame.place + 1]))],
    body: [
      describeFrame(frame, parts),
      drawBlocks(closeUp?.causes ?? []),
      drawPart("When and where", drawFacts(facts)),
      drawBreakdown(parts, listed.parts.is_cut[frame.place]),
      ...drawFrameCloseUp(frame, closeUp),
    ],
  };
}

DRAWERS.frameList = drawFrameList;
