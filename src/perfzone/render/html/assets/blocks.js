// Draws each kind of block that blocks.py and its neighbours make.

function drawChoice(label, options, drawOption, chosen = 0) {
  const place = make("div"), select = make("select", {}, options.map(({ name }) => make("option", {}, name)));
  const show = () => place.replaceChildren(drawOption(options[select.selectedIndex], select.selectedIndex));
  select.selectedIndex = chosen;
  select.onchange = show;
  show();
  return make("div", {}, make("div", { class: "controls" }, make("label", {}, label, select)), place);
}

// `view` is shared by the blocks of one view. A zone's scatters take their durations from it.
const DRAWERS = {
  words: ({ tone, lines }) => make("div", { class: tone }, lines.map((line) => make("p", {}, line))),
  card: ({ title, half, blocks }, view) =>
    make("section", { class: half ? "card half" : "card" }, make("h2", {}, title), drawBlocks(blocks, view)),
  folded: ({ summary, detail, blocks }, view) =>
    make("details", {}, make("summary", {}, make("b", {}, summary), make("span", {}, detail)), drawBlocks(blocks, view)),
  verdicts: ({ items }, view) =>
    make("div", { class: "verdicts" }, items.map(({ name, study, blocks }) =>
      make("div", {}, zoneLink(name, study), drawBlocks(blocks, view)))),
  choice: ({ options }, view) => drawChoice("Show", options, ({ blocks }) => make("div", {}, drawBlocks(blocks, view))),
  chart: (block, view) => {
    view.ys = block.ys ?? view.ys;
    return drawChart({ ...block, ys: view.ys }, { dots, lines, bars }[block.shape]);
  },
  histogram: (block) => drawChart(block, histogram),
  lanes: drawLanes,
  timeline: drawTimeline,
  heat: drawHeat,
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
