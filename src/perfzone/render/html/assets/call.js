// The view of one call, and the links that open it. calls.py words what it shows.

const MOST_TAGS_LISTED = 4; // as in calls.py

function toCall(number) {
  return { call: String(number), frame: null };
}

function openCall(number) {
  state.set(toCall(number));
}

function callLink(number, ...children) {
  const link = stateLink(toCall(number), ...children);
  link.title = "Open this call";
  return link;
}

// The drawn calls of the zone that this call is of, slowest first.
function callsLike(number) {
  const zone = DATA.zones.findIndex(({ dots }) => number < dots.first_call + dots.starts.length);
  return drawnCalls(zone).sort((one, other) => other.duration - one.duration);
}

// These go through the drawn calls of its zone by duration, so they reach the rest of any bar.
function drawCallSteps(number) {
  const span = zoom.span();
  const calls = callsLike(number).filter((call) => call.number === number || isInSpan(span, call.start));
  const { rank } = calls.find((call) => call.number === number);

  function stepsAmong(peers, suffix) {
    const at = peers.findIndex((call) => call.number === number);
    const to = (call) => call && toCall(call.number);
    return [drawStep(`Slower${suffix}`, to(peers[at - 1])), drawStep(`Faster${suffix}`, to(peers[at + 1]))];
  }

  const ofRank = rank == null ? [] : stepsAmong(calls.filter((call) => call.rank === rank), " in this rank");
  return [...stepsAmong(calls, ""), ...ofRank];
}

function drawCallFacts({ facts, around, tags, counts }) {
  const drawOuter = ([phrase, number]) => make("div", {}, withLinks(...phrase), number != null ? [" (", callLink(number, "open"), ")"] : null);
  const inside = around.length ? [["inside", around.map(drawOuter)]] : [];
  return make("div", { class: "columns" },
    drawPart("When and where", drawFacts([...facts, ...inside])),
    tags.length ? drawPart("Tags", drawFacts(tags)) : null,
    counts?.length ? drawCounts(counts) : null);
}

function drawCounts(counts) {
  const rows = counts.map(([name, ...cells]) => ({ name, level: 0, cells: cells.map((text) => [text]) }));
  return drawPart("Counters", drawTable({ ...DATA.calls.counts, rows }));
}

function drawInside({ steps = [], cut, ns, notes }) {
  const hasLines = steps.some(({ lines }) => lines);
  const legend = "A row's start is counted from the start of this call. A row of several calls has their total time, and a time that is a link opens its call.";
  return drawPart("Where its time went",
    cut && make("p", { class: "cut" }, cut),
    drawWaterfall([{ rows: steps }], ns),
    drawBarKey(steps),
    drawNotes([hasLines ? `${legend} A time with ~ is estimated from stack samples.` : legend, ...notes]));
}

async function callView(text) {
  const number = wholeNumberIn(text);
  const call = number == null ? null : await itemOf(DATA.calls, number);
  if (!call) {
    if (state.get("call") === text) state.complain("call", `The address asks for call "${text}", which is not on this page.`);
    return null;
  }
  const caveat = call.lanes?.length ? drawNotes(["What ran meanwhile need not have held this call up."]) : null;
  const body = [
    DRAWERS.words({ tone: "plain", lines: call.sentences, links: call.links }),
    drawCallFacts(call),
    drawInside(call),
    call.lanes && drawPart("What else ran meanwhile", drawMeanwhile(call, call.ns, "call"), caveat),
    call.command && drawPart("In a terminal", DRAWERS.command({ text: call.command })),
  ];
  return { title: withLinks(...call.title), steps: drawCallSteps(number), body };
}

// A promise of a drawn call's row in the list of the slowest, from the facts of its view.
async function rowOfCall({ number, start, duration }) {
  const { facts, tags } = await itemOf(DATA.calls, number);
  const { thread, process, rank } = Object.fromEntries(facts);
  const where = rank ? `rank ${rank} (process ${process})` : `process ${process}`;
  const listedTags = tags.slice(0, MOST_TAGS_LISTED).map((pair) => pair.join("="));
  const cells = [startInWords(start, duration), `${thread}, in ${where}`, listedTags.join(", ")];
  return { call: number, name: figure("time", duration), level: 0, cells: cells.map((text) => [text]) };
}

// In a zoom it lists as many of the drawn calls that began in that span.
function drawSlowestCalls(block) {
  const place = make("div", { class: "slowest-calls" });
  let latest = null;

  function fill(rows, ...notes) {
    place.replaceChildren(drawNotes(notes), rows.length ? drawTable({ ...block, rows }) : "");
  }

  async function show() {
    const span = (latest = zoom.span());
    if (!span) return fill(block.rows);
    const calls = callsLike(block.rows[0].call).filter(({ start }) => isInSpan(span, start));
    const rows = await Promise.all(calls.slice(0, block.rows.length).map(rowOfCall));
    if (span === latest) fill(rows, rows.length ? "These are the slowest drawn calls in the span of the zoom." : NO_CALLS);
  }

  state.watch(place, zoom.keys, show);
  show();
  return place;
}

DRAWERS.slowestCalls = drawSlowestCalls;
