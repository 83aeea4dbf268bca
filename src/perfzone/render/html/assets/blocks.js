// Draws each kind of block that blocks.py and its neighbours make.

const DATA = JSON.parse(document.getElementById("data").textContent);

// `study` is a place in DATA.zones. Without one, the name is not a zone's.
function zoneLink(name, study) {
  if (study == null) return make("span", {}, name);
  return stateLink({ ...VIEW_KEYS, tab: "Zone", zone: DATA.zones[study].name }, name);
}

// The option that the address names under `key`, or else the first.
function chosenOption(key, options) {
  const wanted = state.get(key);
  const found = options.find(({ name }) => name === wanted);
  if (wanted != null && !found) {
    state.complain(key, `The address asks for ${key} "${wanted}", which is not on this page. This is "${options[0].name}" instead.`);
  }
  return found ?? options[0];
}

// A menu, with its chosen option drawn under it. Choosing also makes the changes in `resets`.
function drawChoice({ key = "show", label = "Show", options, resets = {} }, drawOption) {
  const place = make("div");
  const select = make("select", {}, options.map(({ name }) => make("option", {}, name)));
  const element = make("div", {}, make("div", { class: "controls" }, make("label", {}, label, select)), place);

  function show() {
    const option = chosenOption(key, options);
    select.selectedIndex = options.indexOf(option);
    place.replaceChildren(drawOption(option));
  }

  select.onchange = () => state.set({ ...resets, [key]: options[select.selectedIndex].name });
  state.watch(element, [key], show);
  show();
  return element;
}

// How each kind of block is drawn. Another script adds its kinds with `DRAWERS.kind = drawKind`.
// `view` is shared by the blocks of one view.
const DRAWERS = {
  words: ({ tone, lines }) => make("div", { class: tone }, lines.map((line) => make("p", {}, line))),
  card: ({ title, half, blocks }, view) =>
    make("section", { class: half ? "card half" : "card" }, make("h2", {}, title), drawBlocks(blocks, view)),
  folded: ({ summary, detail, blocks }, view) =>
    make("details", {}, make("summary", {}, make("b", {}, summary), make("span", {}, detail)), drawBlocks(blocks, view)),
  verdicts: ({ items }, view) =>
    make("div", { class: "verdicts" }, items.map(({ name, study, blocks }) =>
      make("div", {}, zoneLink(name, study), drawBlocks(blocks, view)))),
  choice: (block, view) => drawChoice(block, ({ blocks }) => make("div", {}, drawBlocks(blocks, view))),
  table: drawTable,
  tree: (block) => new ZoneTree(block).element,
  flame: drawFlame,
  source: drawSource,
};

function drawBlocks(blocks, view) {
  return blocks.map((block) => DRAWERS[block.kind](block, view));
}

function drawView(blocks) {
  return make("div", { class: "cards" }, drawBlocks(blocks, {}));
}
