// A tree of zones or of stacks as a flame graph, with the outermost on top. Choosing a box widens it.

const BOX_HEIGHT = 26, NARROWEST = 0.003;

const hues = new Map();

// Each new name is a golden angle on from the last, so that neighbours differ.
function hueOf(name) {
  if (!hues.has(name)) hues.set(name, (212 + 137.5 * hues.size) % 360);
  return hues.get(name);
}

// A box with a `shade` is coloured by that percentage, and any other by its name.
function colourOf({ name, shade }) {
  return shade == null ? `--hue: ${hueOf(name)}` : `--shade: ${shade}%`;
}

function drawFlame({ boxes, root = "all", hint = "Width is total time." }) {
  const whole = { name: root, facts: "", ns: 0, children: nest(boxes) };
  const area = make("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  const facts = make("p", { class: "note flame-facts", "aria-live": "polite" });
  // Among shaded boxes, grey has a meaning that the outermost box must not seem to share.
  const isShaded = boxes.some(({ shade }) => shade != null);
  const settle = rove(area, "button");

  // Tasks overlap and calls may not finish, so the zones inside can outlast the one around them.
  const sum = (nodes, field) => nodes.reduce((total, node) => total + node[field], 0);
  const inside = (node) => sum(node.children, "size");
  // Spawned work is no part of a zone's time. It widens the zone's box, and comes last under it.
  const measure = (node) => {
    node.children.forEach(measure);
    node.own = node.children.filter((child) => !child.spawned);
    node.beside = node.children.filter((child) => child.spawned);
    node.added = sum(node.own, "added") + sum(node.beside, "size");
    node.size = node.ns ? node.ns + node.added : inside(node);
  };

  function describe(node) {
    const told = [zoneLink(node.name, node.study), `: ${node.facts}.`];
    facts.replaceChildren(...(node === whole ? [`${hint} Choose a box to widen it.`] : told));
  }

  function widen(path, withFocus) {
    const placed = [];
    const place = (way, left, width) => {
      const node = way.at(-1), level = way.length - 1;
      const style = `left: ${100 * left}%; width: ${100 * width}%; top: ${level * BOX_HEIGHT}px`;
      const colour = node === whole ? `background: ${isShaded ? "none" : "var(--line)"}` : colourOf(node);
      const kinds = [isShaded && "shaded", node.wait && "wait", node.spawned && "spawned"].filter(Boolean).join(" ");
      const tell = () => describe(node);
      const events = { onclick: () => widen(way, true), onfocus: tell, onmouseenter: tell };
      placed.push({ level, box: make("button", { class: kinds || null, style: `${style}; ${colour}`, ...events }, node.name) });
      if (level + 1 < path.length) return place(path.slice(0, level + 2), 0, 1);
      const scale = width / (Math.max(node.size, inside(node)) || 1);
      const placeRow = (children, from) => {
        for (const child of children) {
          if (child.size * scale >= NARROWEST) place([...way, child], from, child.size * scale);
          from += child.size * scale;
        }
      };
      placeRow(node.own, left);
      placeRow(node.beside, left + width - sum(node.beside, "size") * scale);
    };
    place([whole], 0, 1);
    area.replaceChildren(...placed.map(({ box }) => box));
    area.style.height = `${BOX_HEIGHT * (1 + Math.max(...placed.map(({ level }) => level)))}px`;
    area.onmouseleave = () => describe(path.at(-1));
    settle();
    describe(path.at(-1));
    if (withFocus) placed[path.length - 1].box.focus();
  }

  measure(whole);
  widen([whole], false);
  return make("div", {}, area, facts);
}
