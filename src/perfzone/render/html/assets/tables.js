// Tables of figures, and the tree of zones that can be sorted, searched and folded.

function drawCell([text, , reason]) {
  return make("td", reason ? { class: "inexact", title: reason } : {}, text);
}

function drawRow(row, twist = null) {
  const indent = `padding-left: ${16 * Math.min(row.level, 12)}px`;
  const name = make("div", { class: row.wide ? "name wide" : "name", style: indent }, twist, zoneLink(row.name, row.study));
  return make("tr", {}, make("th", { scope: "row" }, name), row.cells.map(drawCell));
}

function frameTable(headings, body) {
  const table = make("table", { class: "figures" }, make("thead", {}, make("tr", {}, headings)), body);
  // Its edge fades while there is more, so that a number which is cut off looks it.
  const fade = () => scroller.classList.toggle("goes-on", scroller.scrollLeft + scroller.clientWidth < scroller.scrollWidth - 1);
  const scroller = make("div", { class: "scroller", onscroll: fade }, table);
  new ResizeObserver(fade).observe(scroller);
  return scroller;
}

function drawTable({ headings, rows }) {
  const body = make("tbody", {}, rows.map((row) => drawRow(row)));
  return frameTable(headings.map((heading) => make("th", { scope: "col" }, heading)), body);
}

// Lines of source with their figures. A line that `follows_gap` is not the next in its file.
function drawSource({ file, headings, lines }) {
  const drawLine = ({ figures, number, text, marked, follows_gap }) =>
    make("tr", { class: [marked && "marked", follows_gap && "after-gap"].filter(Boolean).join(" ") || null },
      figures.map((figure) => make("td", {}, figure)),
      make("th", { scope: "row" }, number),
      make("td", { class: "text" }, text));
  const head = make("tr", {}, headings.map((heading) => make("th", { scope: "col" }, heading)));
  const table = make("table", { class: "source" }, make("thead", {}, head), make("tbody", {}, lines.map(drawLine)));
  return make("div", {}, make("h3", {}, file), make("div", { class: "scroller" }, table));
}

class ZoneTree {
  constructor(block) {
    this.forms = [block.tree, block.list].map((table) => ({ ...table, roots: nest(table.rows) }));
    this.search = make("input", { type: "search", placeholder: "Find a zone", "aria-label": "Find a zone" });
    this.flat = make("input", { type: "checkbox" });
    this.flat.checked = block.flat;
    this.search.oninput = () => this.drawRows();
    this.flat.onchange = () => this.draw();
    this.place = make("div");
    const toggle = make("label", {}, this.flat, "One row for each zone");
    this.element = make("div", {}, make("div", { class: "controls" }, this.search, toggle), this.place);
    this.draw();
  }

  draw() {
    this.form = this.forms[+this.flat.checked];
    this.column = null;
    this.headings = this.form.headings.map((heading, column) =>
      make("th", { scope: "col" }, make("button", { onclick: () => this.sortBy(column) }, heading)));
    this.body = make("tbody", { onkeydown: (event) => this.onKey(event) });
    this.settle = rove(this.body, "tr");
    this.place.replaceChildren(frameTable(this.headings, this.body));
    this.drawRows();
  }

  sortBy(column) {
    this.ascending = column === this.column ? !this.ascending : column === 0;
    this.column = column;
    this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    this.headings[column].setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    this.drawRows();
  }

  // What was not measured comes last, in either direction.
  sorted(nodes) {
    if (this.column === null) return nodes;
    const key = (node) => (this.column ? node.cells[this.column - 1][1] : node.name.toLowerCase());
    const sign = this.ascending ? 1 : -1;
    const order = (a, b) => (a == null) - (b == null) || sign * ((a > b) - (a < b));
    return [...nodes].sort((a, b) => order(key(a), key(b)));
  }

  // A search shows the zones that match, and those around them.
  visible(nodes, wanted) {
    return this.sorted(nodes).flatMap((node) => {
      const inside = node.closed && !wanted ? [] : this.visible(node.children, wanted);
      return inside.length || node.name.toLowerCase().includes(wanted) ? [node, ...inside] : [];
    });
  }

  drawRows() {
    this.nodes = this.visible(this.form.roots, this.search.value.trim().toLowerCase());
    const rows = this.nodes.map((node) => drawRow(node, this.flat.checked ? null : this.twist(node)));
    const nothing = make("td", { colspan: this.headings.length }, "No zone has that in its name.");
    this.body.replaceChildren(...(rows.length ? rows : [make("tr", {}, nothing)]));
    this.body.querySelectorAll("a, button").forEach((control) => (control.tabIndex = -1));
    this.settle();
  }

  twist(node) {
    if (!node.children.length) return make("span", { class: "twist" });
    const facts = { class: "twist", "aria-label": "Zones inside", "aria-expanded": !node.closed };
    const onclick = () => this.fold(node, !node.closed);
    return make("button", { ...facts, onclick }, node.closed ? "\u25b8" : "\u25be");
  }

  fold(node, closed) {
    node.closed = closed;
    this.drawRows();
    this.body.rows[this.nodes.indexOf(node)].focus();
  }

  onKey(event) {
    const node = this.nodes[event.target.sectionRowIndex];
    if (!node || !["Enter", "ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") event.target.querySelector(".link")?.click();
    else this.fold(node, event.key === "ArrowLeft");
  }
}
