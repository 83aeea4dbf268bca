// The page's frame: its heading, its tabs, and the view of whichever tab the address names.

// Every key that some script reads. Each table of zones has its own `flame` and `folded`.
const KNOWN_KEY = /^(tab|zone|theme|search|sort|order|flat|against|given|series|from|to|call|frame|budget|(flame|folded)(-\w+)?)$/;

// Makes sense of an address that the page did not write itself.
function checkAddress() {
  // Earlier pages had addresses such as `#Frames` and `#Zone/3`.
  const [first = ""] = state.keys();
  const [tab, number] = first.split("/");
  if (DATA.tabs.some(({ name }) => name === tab)) {
    const zone = DATA.zones[number]?.name ?? number;
    state.set({ [first]: null, tab, zone }, { replace: true });
  }
  if (state.get("zone") != null && state.get("tab") == null) state.set({ tab: "Zone" }, { replace: true });
  for (const key of state.keys().filter((each) => !KNOWN_KEY.test(each))) {
    state.complain(key, `The address has "${key}", which means nothing on this page.`);
  }
}

// A zone that was not studied has only a sentence, and the command that would study it.
function drawZone({ name, blocks, facts, command }) {
  if (blocks) return drawView(blocks);
  const inside = [{ kind: "words", tone: "lead", lines: [facts] }];
  if (command) {
    const why = "To keep this page small, only the zones with most time have a verdict and charts. For this one's verdict:";
    inside.push({ kind: "words", tone: "plain", lines: [why] }, { kind: "command", text: command });
  }
  return drawView([{ kind: "card", title: name, blocks: inside }]);
}

function drawTab({ name, blocks }) {
  if (name !== "Zone") return drawView(blocks);
  const menu = { key: "zone", label: "Zone", options: ZONES, usual: DATA.first_zone, resets: VIEW_KEYS };
  return drawChoice(menu, drawZone);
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
    panel.replaceChildren(drawTab(tab));
  }

  rove(list, "button");
  state.watch(panel, ["tab"], show);
  show();
  return [list, state.notices, panel];
}

function drawHeader() {
  const lines = [make("h1", {}, DATA.name), make("p", {}, DATA.headline), make("p", { class: "note" }, DATA.command)];
  return make("header", {}, lines, drawThemeButton());
}

checkAddress();
window.addEventListener("popstate", checkAddress);
document.body.append(drawHeader(), ...drawTabs(), drawZoomBar(), drawCloseUp());
