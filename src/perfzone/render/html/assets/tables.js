// Tables of figures, and of lines of source.

const INDENT = 16, DEEPEST_INDENT = 12;

function drawCell([text, , reason]) {
  return make("td", reason ? { class: "inexact", title: reason } : {}, text);
}

// A row's name is a zone's, a phrase with `links` in it, or a link to a `call`.
function drawRowName({ name, study, links, call }) {
  if (call != null) return callLink(call, name);
  return links ? make("span", {}, withLinks(name, links)) : zoneLink(name, study);
}

// `twist` is a button that folds the row.
function drawRow(row, twist = null) {
  const style = `padding-left: ${INDENT * Math.min(row.level, DEEPEST_INDENT)}px`;
  const name = make("div", { class: classes({ name: true, wide: row.wide }), style }, twist, drawRowName(row));
  return make("tr", {}, make("th", { scope: "row" }, name), row.cells.map(drawCell));
}

function drawHeadings({ headings, meanings = [] }, drawHeading = (heading) => heading) {
  return headings.map((heading, at) => make("th", { scope: "col", title: meanings[at] }, drawHeading(heading)));
}

// A tooltip is of no use to a finger or a keyboard, so the definitions are also under the table.
function drawMeanings({ headings, meanings = [] }) {
  const defined = headings.flatMap((heading, at) =>
    meanings[at] ? make("div", {}, make("dt", {}, heading), make("dd", {}, meanings[at])) : []);
  if (!defined.length) return null;
  return make("details", { class: "meanings" }, make("summary", {}, "What the columns mean"), make("dl", {}, defined));
}

// Says why the figures of a row are estimated or missing, when that row is tapped or has the focus.
function drawReasons(table, headings) {
  const place = make("div", { class: "note reasons", "aria-live": "polite" });
  function explain({ target }) {
    const cells = [...(target.closest("tr")?.querySelectorAll(".inexact") ?? [])];
    place.replaceChildren(...cells.map((cell) => make("p", {}, `${headings[cell.cellIndex]}: ${cell.title}.`)));
  }
  table.addEventListener("click", explain);
  // The pointer's press also moves the focus, and the row must not shift before the click is over.
  table.addEventListener("focusin", (event) => event.target.matches(":focus-visible") && explain(event));
  return place;
}

// Its edge fades while there is more, so that a number which is cut off looks it.
function drawScroller(table) {
  const scroller = make("div", { class: "scroller" }, table);
  function fade() {
    scroller.classList.toggle("goes-on", scroller.scrollLeft + scroller.clientWidth < scroller.scrollWidth - 1);
  }
  scroller.onscroll = fade;
  new ResizeObserver(fade).observe(scroller);
  return scroller;
}

function frameTable(block, headingCells, body) {
  const table = make("table", { class: "figures" }, make("thead", {}, make("tr", {}, headingCells)), body);
  return make("div", {}, drawScroller(table), drawReasons(table, block.headings), drawMeanings(block));
}

function drawTable(block) {
  return frameTable(block, drawHeadings(block), make("tbody", {}, block.rows.map((row) => drawRow(row))));
}

// A line that `follows_gap` is not the next in its file.
function drawSourceLine({ figures, number, text, marked, follows_gap }) {
  return make("tr", { class: classes({ marked, "after-gap": follows_gap }) },
    figures.map((figure) => make("td", {}, figure)),
    make("th", { scope: "row" }, number),
    make("td", { class: "text" }, text));
}

function drawSource(block) {
  const head = make("thead", {}, make("tr", {}, drawHeadings(block)));
  const table = make("table", { class: "source" }, head, make("tbody", {}, block.lines.map(drawSourceLine)));
  return make("div", {}, make("h3", {}, block.file), drawScroller(table), drawMeanings(block));
}

DRAWERS.table = drawTable;
DRAWERS.source = drawSource;
