// The table of zones that can be searched, sorted and folded.
//
// All such tables share `search`, `sort`, `order` and `flat` in the address. Each has a key of its
// own for the numbers of the rows that are folded.

// Complains unless the key is absent or has one of the values. Returns the value, or null.
function oneOf(key, values) {
  const value = state.get(key);
  if (value == null || values.includes(value)) return value;
  state.complain(key, `The address has ${key} "${value}", which can only be one of: ${values.join(", ")}.`);
  return null;
}

// One table may lack a column that another has, and is then left in its own order.
function sortableHeadings() {
  const inCards = DATA.tabs.flatMap((tab) => tab.blocks).flatMap((card) => card.blocks ?? []);
  const trees = inCards.filter(({ kind }) => kind === "tree");
  return [...new Set(trees.flatMap(({ tree, list }) => [...tree.headings, ...list.headings]))];
}

class ZoneTree {
  constructor(block) {
    this.block = block;
    this.foldedKey = `folded${block.suffix}`;
    this.search = make("input", { type: "search", placeholder: "Find a zone", "aria-label": "Find a zone" });
    this.search.oninput = () => this.searchFor(this.search.value);
    this.flat = make("input", { type: "checkbox", onchange: () => state.set({ flat: this.flat.checked ? "yes" : "no" }) });
    this.place = make("div");
    const controls = make("div", { class: "controls" }, this.search, make("label", {}, this.flat, "One row for each zone"));
    this.element = make("div", {}, controls, this.place);
    state.watch(this.element, ["flat"], () => this.draw());
    state.watch(this.element, ["search", "sort", "order", this.foldedKey], () => this.drawRows());
    this.draw();
  }

  draw() {
    const flat = oneOf("flat", ["yes", "no"]);
    this.flat.checked = flat ? flat === "yes" : this.block.flat;
    this.table = this.flat.checked ? this.block.list : this.block.tree;
    this.roots = nest(this.table.rows);
    this.headings = drawHeadings(this.table, (heading) => make("button", { onclick: () => this.sortBy(heading) }, heading));
    this.body = make("tbody", { onkeydown: (event) => this.onKey(event) });
    this.settle = rove(this.body, "tr");
    this.place.replaceChildren(frameTable(this.table, this.headings, this.body));
    this.drawRows();
  }

  readState() {
    const search = state.get("search") ?? "";
    if (this.search.value !== search) this.search.value = search;
    this.wanted = search.trim().toLowerCase();
    this.column = this.table.headings.indexOf(oneOf("sort", sortableHeadings()));
    this.order = oneOf("order", ["ascending", "descending"]) ?? (this.column === 0 ? "ascending" : "descending");

    const numbers = state.get(this.foldedKey)?.split("-") ?? [];
    const isRow = (number) => /^\d+$/.test(number) && number < this.block.tree.rows.length;
    if (!numbers.every(isRow)) state.complain(this.foldedKey, "The address folds a row that this table does not have.");
    this.folded = new Set(numbers.filter(isRow).map(Number));
  }

  drawRows() {
    this.readState();
    this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    this.headings[this.column]?.setAttribute("aria-sort", this.order);

    this.nodes = this.visible(this.matching(this.roots));
    const rows = this.nodes.map((node) => drawRow(node, this.flat.checked ? null : this.drawTwist(node)));
    const nothing = make("td", { colspan: this.headings.length }, "No zone in this table has that in its name.");
    this.body.replaceChildren(...(rows.length ? rows : [make("tr", {}, nothing)]));
    // The table is one stop of the Tab key. Enter and the arrows do what a row's controls do.
    this.body.querySelectorAll("a, button").forEach((control) => (control.tabIndex = -1));
    this.settle();
  }

  // The tree of the zones that the search finds, and of those around them.
  matching(nodes) {
    return nodes.flatMap((node) => {
      const children = this.matching(node.children);
      return children.length || node.name.toLowerCase().includes(this.wanted) ? { ...node, children } : [];
    });
  }

  visible(nodes) {
    return this.sorted(nodes).flatMap((node) => (this.folded.has(node.number) ? node : [node, ...this.visible(node.children)]));
  }

  // What was not measured comes last, in either direction.
  sorted(nodes) {
    if (this.column < 0) return nodes;
    const key = (node) => (this.column ? node.cells[this.column - 1][1] : node.name.toLowerCase());
    const sign = this.order === "ascending" ? 1 : -1;
    function compare(a, b) {
      if (a === b) return 0;
      if (a === null || b === null) return a === null ? 1 : -1;
      return a > b ? sign : -sign;
    }
    return [...nodes].sort((a, b) => compare(key(a) ?? null, key(b) ?? null));
  }

  drawTwist(node) {
    if (!node.children.length) return make("span", { class: "twist" });
    const isFolded = this.folded.has(node.number);
    const attributes = { class: "twist", "aria-label": "Zones inside", "aria-expanded": !isFolded };
    return make("button", { ...attributes, onclick: () => this.fold(node, !isFolded) }, isFolded ? "\u25b8" : "\u25be");
  }

  // A new search unfolds every row, so that no match is hidden. Back undoes it whole.
  searchFor(text) {
    const unfolded = state.keys().filter((key) => key.startsWith("folded")).map((key) => [key, null]);
    const goesOn = text !== "" && state.get("search") != null;
    state.set({ search: text || null, ...Object.fromEntries(unfolded) }, { replace: goesOn });
  }

  sortBy(heading) {
    const isSame = heading === this.table.headings[this.column];
    const reverse = this.order === "ascending" ? "descending" : "ascending";
    state.set({ sort: heading, order: isSame ? reverse : null });
  }

  fold(node, isFolded) {
    if (!node.children.length) return;
    const folded = new Set(this.folded);
    if (isFolded) folded.add(node.number);
    else folded.delete(node.number);
    state.set({ [this.foldedKey]: [...folded].join("-") || null });
    this.body.rows[this.nodes.findIndex(({ number }) => number === node.number)].focus();
  }

  onKey(event) {
    const node = this.nodes[event.target.sectionRowIndex];
    if (!node || event.altKey || !["Enter", "ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") event.target.querySelector(".link")?.click();
    else this.fold(node, event.key === "ArrowLeft");
  }
}

DRAWERS.tree = (block) => new ZoneTree(block).element;
