// The view of one call, and the links that open it. calls.py words what it shows.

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

// These go through the drawn calls of its zone by duration, so they reach the rest of any bar.
function drawCallSteps(number) {
  const zone = DATA.zones.findIndex(({ dots }) => dots && number < dots.first_call + dots.starts.length);
  const span = zoom.span();
  const calls = drawnCalls(zone).filter((call) => call.number === number || isInSpan(span, call.start));
  calls.sort((one, other) => other.duration - one.duration);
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
  const legend = "start is from the start of this call. A row of several calls has their total time, and a time that is a link opens its call.";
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

function drawSlowestCalls(block) {
  const drawCall = ({ call, name, cells }) =>
    make("tr", {}, make("th", { scope: "row" }, callLink(call, name)), cells.map((cell) => make("td", {}, cell)));
  const table = frameTable(block, drawHeadings(block), make("tbody", {}, block.rows.map(drawCall)));
  table.classList.add("slowest-calls");
  return table;
}

DRAWERS.slowestCalls = drawSlowestCalls;
