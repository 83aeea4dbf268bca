// What the reader is looking at, kept in the address as in `#tab=Zone&zone=parse`.
//
// Controls only set the state, and views only draw from it. So a reload, Back and a copied link
// give the same view as the clicks did.

class State {
  // A notebook's frame has no address of its own, so there the state is only in memory.
  hasAddress = window === window.top;
  notices = make("div", { class: "notices", role: "alert" });
  #values = new URLSearchParams(this.hasAddress ? location.hash.slice(1) : "");
  #watchers = new WeakMap();
  #complaints = new Map();

  constructor() {
    window.addEventListener("popstate", () => this.#become(new URLSearchParams(location.hash.slice(1))));
  }

  // A string, or null if the address does not have the key.
  get(key) {
    return this.#values.get(key);
  }

  keys() {
    return [...this.#values.keys()];
  }

  // A value of null removes its key. With `replace`, Back skips this change, which suits typing.
  set(changes, { replace = false } = {}) {
    const values = this.#with(changes);
    if (values.toString() === this.#values.toString()) return;
    if (this.hasAddress) history[replace ? "replaceState" : "pushState"](null, "", `#${values}`);
    this.#become(values);
  }

  // The address that `set(changes)` would lead to.
  address(changes) {
    return `#${this.#with(changes)}`;
  }

  // Calls back after any of the keys has changed, if the element is then in the page. Outer
  // elements come first, so an element that an outer one has replaced is not called.
  watch(element, keys, callback) {
    element.setAttribute("data-watches", "");
    this.#watchers.set(element, [...(this.#watchers.get(element) ?? []), { keys, callback }]);
  }

  // Says that the value of a key, or of a list of keys, names nothing here, until it changes.
  complain(keyOrKeys, sentence) {
    const keys = [keyOrKeys].flat();
    const onclick = () => this.set(Object.fromEntries(keys.map((key) => [key, null])), { replace: true });
    const notice = make("p", {}, make("span", {}, sentence), make("button", { class: "button", onclick }, "Dismiss"));
    this.#complaints.get(keys[0])?.notice.remove();
    this.#complaints.set(keys[0], { keys, notice });
    this.notices.append(notice);
  }

  #with(changes) {
    const values = new URLSearchParams(this.#values);
    for (const [key, value] of Object.entries(changes)) {
      if (value == null) values.delete(key);
      else values.set(key, value);
    }
    return values;
  }

  #become(values) {
    const before = this.#values;
    const hasChanged = (key) => before.get(key) !== values.get(key);
    this.#values = values;
    for (const [key, { keys, notice }] of this.#complaints) {
      if (keys.some(hasChanged)) {
        this.#complaints.delete(key);
        notice.remove();
      }
    }
    for (const element of document.querySelectorAll("[data-watches]")) {
      for (const { keys, callback } of this.#watchers.get(element) ?? []) {
        if (element.isConnected && keys.some(hasChanged)) callback();
      }
    }
  }
}

const state = new State();

// A link that makes some changes to the state. It can also be copied, or opened in a new tab.
function stateLink(changes, ...children) {
  const link = make("a", { class: "link", href: state.address(changes) }, ...children);
  // The rest of the state may have changed since the link was made.
  link.onpointerenter = link.onfocus = () => (link.href = state.address(changes));
  link.onclick = (event) => {
    if (state.hasAddress && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    state.set(changes);
  };
  return link;
}
