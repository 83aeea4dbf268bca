// Draws each kind of block that blocks.py and its neighbours make.

const DATA = JSON.parse(document.getElementById("data").textContent);

// The option that the address names under `key`, or else the one at `usual`.
function chosenOption(key, options, usual = 0) {
  const wanted = state.get(key);
  const found = options.find(({ name }) => name === wanted);
  if (wanted != null && !found) {
    const instead = options[usual].name;
    state.complain(key, `The address asks for ${key} "${wanted}", which is not on this page. It shows "${instead}" instead.`);
  }
  return found ?? options[usual];
}

// A menu, with its chosen option drawn under it. Choosing also makes the changes in `resets`.
function drawChoice({ key = "show", label = "Show", options, usual, resets = {} }, drawOption) {
  const place = make("div");
  const select = make("select", {}, options.map(({ name }) => make("option", {}, name)));
  const element = make("div", {}, make("div", { class: "controls" }, make("label", {}, label, select)), place);

  function show() {
    const option = chosenOption(key, options, usual);
    select.selectedIndex = options.indexOf(option);
    place.replaceChildren(drawOption(option));
  }

  select.onchange = () => state.set({ ...resets, [key]: options[select.selectedIndex].name });
  state.watch(element, [key], show);
  show();
  return element;
}

function drawWords({ tone, lines, links = [] }) {
  const isProse = tone !== "code" && tone !== "quote";
  return make("div", { class: tone }, lines.map((line, at) => make("p", {}, isProse ? drawSentence(line, links[at]) : line)));
}

function drawCard({ title, half, blocks }) {
  return make("section", { class: classes({ card: true, half }) }, make("h2", {}, title), drawBlocks(blocks));
}

function drawFolded({ summary, blocks }) {
  return make("details", {}, make("summary", {}, summary), drawBlocks(blocks));
}

function drawVerdicts({ items }) {
  const drawItem = ({ name, study, blocks }) => make("div", {}, make("h3", {}, zoneLink(name, study)), drawBlocks(blocks));
  const drawn = items.map(drawItem);
  const { study } = items[0];
  const slowest = callLink(slowestOf(drawnCalls(study)).number, "Open the slowest call");
  drawn[0].append(make("p", { class: "more" }, zoneLink("See these calls, and their charts", study), slowest));
  return make("div", { class: "verdicts" }, drawn);
}

// A link with no tab opens something over this one, which stays where it is.
function drawLinks({ links }) {
  return make("p", { class: "more" }, links.map(([text, to]) => (to.tab ? viewLink(to, text) : stateLink(to, text))));
}

// How each kind of block is drawn. Another script adds its kinds with `DRAWERS.kind = drawKind`.
const DRAWERS = {
  words: drawWords,
  card: drawCard,
  folded: drawFolded,
  verdicts: drawVerdicts,
  command: ({ text }) => make("code", { class: "command" }, text),
  links: drawLinks,
  choice: (block) => drawChoice(block, ({ blocks }) => make("div", {}, drawBlocks(blocks))),
};

function drawBlocks(blocks) {
  return blocks.map((block) => DRAWERS[block.kind](block));
}

function drawView(blocks) {
  return make("div", { class: "cards" }, drawBlocks(blocks));
}
