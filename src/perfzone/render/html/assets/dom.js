// Making elements. Whatever came from the recording goes in as text, and never as markup.

function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null));
  return element;
}

// Gives a set of controls one stop of the Tab key, and moves among them with the arrows.
function rove(container, selector) {
  const controls = () => [...container.querySelectorAll(selector)];
  const settle = (chosen) => controls().forEach((each) => (each.tabIndex = each === chosen ? 0 : -1));
  container.addEventListener("focusin", ({ target }) => target.matches(selector) && settle(target));
  container.addEventListener("keydown", (event) => {
    const all = controls(), at = all.indexOf(event.target);
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const next = all[{ Home: 0, End: all.length - 1 }[event.key] ?? at + step];
    if (at >= 0 && next && !event.defaultPrevented) {
      event.preventDefault();
      next.focus();
    }
  });
  return () => settle(controls()[0]);
}

// Rows come in order, each with its level. This gives each its `number` and `children`, and returns the roots.
function nest(rows) {
  const levels = [[]];
  for (const [number, row] of rows.entries()) {
    const node = { ...row, number, children: [] };
    levels[row.level].push(node);
    levels[row.level + 1] = node.children;
  }
  return levels[0];
}

// The class attribute for those of the names whose values are true.
function classes(conditions) {
  return Object.keys(conditions).filter((name) => conditions[name]).join(" ") || null;
}
