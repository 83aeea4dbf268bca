// A tree of zones or of stacks as a flame graph, with the outermost on top.
//
// Choosing a box widens it, and the address keeps its number. The widened box of a zone is a link.

// Narrower boxes, as a share of the graph's width, appear only when one around them is widened. Far
// below the widened box the bar is higher, so that one thin stack does not make the graph tall.
const NARROWEST_BOX = 0.003, NARROWEST_DEEP_BOX = 0.03, SHALLOW_ROWS = 8;

const hues = new Map();

// Each new name is a golden angle on from the last, so that neighbours differ.
function hueOf(name) {
  if (!hues.has(name)) hues.set(name, (212 + 137.5 * hues.size) % 360);
  return hues.get(name);
}

function totalOf(nodes, field) {
  return nodes.reduce((total, node) => total + node[field], 0);
}

class FlameGraph {
  constructor({ boxes, suffix = "", root = "all", hint = "Width is total time." }) {
    this.key = `flame${suffix}`;
    this.hint = hint;
    this.isShaded = boxes.some(({ shade }) => shade != null);
    this.whole = { name: root, ns: 0, level: -1, children: nest(boxes) };
    this.byNumber = new Map();
    this.measure(this.whole);

    this.area = make("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
    this.area.onkeydown = (event) => this.onKey(event);
    this.area.onmouseleave = () => this.describe(this.widest);
    this.settle = rove(this.area, ".box");
    this.facts = make("p", { class: "note", "aria-live": "polite" });
    this.reset = make("button", { class: "button", onclick: () => this.widen(this.whole) }, "Show all");
    this.element = make("div", {}, this.area, make("div", { class: "flame-facts" }, this.facts, this.reset));
    state.watch(this.element, [this.key], () => this.draw());
    this.draw();
  }

  // Gives each node its parent and its size. Spawned work is no part of a zone's time, so it is
  // added to the size of the zone's box.
  measure(node) {
    for (const child of node.children) {
      child.parent = node;
      this.byNumber.set(String(child.number), child);
      this.measure(child);
    }
    // Colours are given out now, so that they do not depend on what is widened.
    node.hue = hueOf(node.name);
    node.own = node.children.filter((child) => !child.spawned);
    node.beside = node.children.filter((child) => child.spawned);
    node.added = totalOf(node.own, "added") + totalOf(node.beside, "size");
    node.size = node.ns ? node.ns + node.added : totalOf(node.children, "size");
  }

  draw() {
    const wanted = state.get(this.key);
    this.widest = this.byNumber.get(wanted) ?? this.whole;
    if (wanted != null && this.widest === this.whole) {
      state.complain(this.key, `The address asks for box "${wanted}" of the flame graph, which has no such box.`);
    }
    this.drawn = new Map(); // the element of each node, from left to right within any one level
    for (let outer = this.widest.parent; outer; outer = outer.parent) this.drawBox(outer, 0, 1);
    this.drawTree(this.widest, 0, 1);

    const nodes = [...this.drawn.keys()].sort((a, b) => a.level - b.level);
    this.area.replaceChildren(...nodes.map((node) => this.drawn.get(node)));
    this.area.style.setProperty("--rows", nodes.at(-1).level + 2);
    this.reset.hidden = this.widest === this.whole;
    this.settle();
    this.describe(this.widest);
  }

  // Spawned work comes last under its spawner.
  drawTree(node, left, width) {
    this.drawBox(node, left, width);
    // Tasks overlap and calls may not finish, so the zones inside can outlast the one around them.
    const scale = width / (Math.max(node.size, totalOf(node.children, "size")) || 1);
    this.drawSideBySide(node.own, left, scale);
    this.drawSideBySide(node.beside, left + width - totalOf(node.beside, "size") * scale, scale);
  }

  drawSideBySide(nodes, left, scale) {
    for (const node of nodes) {
      const isDeep = node.level - this.widest.level > SHALLOW_ROWS;
      if (node.size * scale >= (isDeep ? NARROWEST_DEEP_BOX : NARROWEST_BOX)) this.drawTree(node, left, node.size * scale);
      left += node.size * scale;
    }
  }

  drawBox(node, left, width) {
    const isLink = node === this.widest && node.study != null;
    const box = isLink ? zoneLink(node.name, node.study) : make("button", { onclick: () => this.widen(node) }, node.name);
    const isWhole = node === this.whole;
    box.className = classes({ box: true, whole: isWhole, shaded: this.isShaded, wait: node.wait, spawned: node.spawned });
    const colour = `--hue: ${node.hue}; --shade: ${node.shade ?? 0}%`;
    box.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; --row: ${node.level + 1}; ${colour}`;
    box.addEventListener("focus", () => this.describe(node));
    box.addEventListener("mouseenter", () => this.describe(node));
    this.drawn.set(node, box);
  }

  describe(node) {
    if (node === this.whole) this.facts.replaceChildren(`${this.hint} Choose a box to widen it and read its figures.`);
    else this.facts.replaceChildren(zoneLink(node.name, node.study), `: ${node.facts}.`);
  }

  widen(node) {
    state.set({ [this.key]: node.number ?? null });
    this.drawn.get(node).focus();
  }

  // The arrows move to the box that is above, below or beside. Escape widens the one around.
  onKey(event) {
    const nodes = [...this.drawn.keys()];
    const node = nodes.find((each) => this.drawn.get(each) === event.target);
    const row = nodes.filter(({ level }) => level === node.level);
    const neighbours = {
      ArrowUp: node.parent,
      ArrowDown: nodes.find(({ parent }) => parent === node),
      ArrowLeft: row[row.indexOf(node) - 1],
      ArrowRight: row[row.indexOf(node) + 1],
    };
    if (event.key === "Escape" && this.widest.parent) {
      this.widen(this.widest.parent);
    } else if (event.key in neighbours && !event.altKey) {
      event.preventDefault();
      this.drawn.get(neighbours[event.key])?.focus();
    }
  }
}

DRAWERS.flame = (block) => new FlameGraph(block).element;
