// The page's frame: its heading, its tabs, and the view of whichever tab the address names.

// These belong to one tab or one zone, and are dropped when the reader goes to another.
const VIEW_KEYS = { call: null, frame: null, against: null, given: null, stack: null };

// Earlier pages had addresses such as `#Frames` and `#Zone/3`.
function upgradeOldAddress() {
  const [old = ""] = state.keys();
  const [tab, number] = old.split("/");
  if (/^[A-Z]/.test(old) && state.get(old) === "") {
    state.set({ [old]: null, tab, zone: DATA.zones[number]?.name ?? number }, { replace: true });
  }
}

function drawZoneTab() {
  const options = DATA.zones;
  return drawChoice({ key: "zone", label: "Zone", options, resets: VIEW_KEYS }, ({ blocks }) => drawView(blocks));
}

function drawTabs() {
  const buttons = DATA.tabs.map(({ name }) =>
    make("button", { role: "tab", onclick: () => state.set({ ...VIEW_KEYS, tab: name }) }, name));
  const list = make("div", { role: "tablist", "aria-label": "Views" }, buttons);
  const panel = make("main", { role: "tabpanel", tabindex: -1 });

  function show() {
    const tab = chosenOption("tab", DATA.tabs);
    buttons.forEach((button, at) => {
      button.setAttribute("aria-selected", DATA.tabs[at] === tab);
      button.tabIndex = DATA.tabs[at] === tab ? 0 : -1;
    });
    panel.setAttribute("aria-label", tab.name);
    panel.replaceChildren(tab.name === "Zone" ? drawZoneTab() : drawView(tab.blocks));
  }

  rove(list, "button");
  state.watch(panel, ["tab"], show);
  show();
  return [list, state.notices, panel];
}

function drawHeader() {
  const lines = [make("h1", {}, DATA.name), make("p", {}, DATA.headline), make("p", { class: "note" }, DATA.command)];
  return make("header", {}, make("div", {}, lines), drawThemeButton());
}

upgradeOldAddress();
window.addEventListener("popstate", upgradeOldAddress);
document.body.append(drawHeader(), ...drawTabs(), drawZoomBar());
