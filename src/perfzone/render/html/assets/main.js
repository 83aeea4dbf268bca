// The page's frame: its heading, its tabs, its theme, and the address that says which is open.

const DATA = JSON.parse(document.getElementById("data").textContent);
const panel = make("main", { role: "tabpanel" });
const drawnViews = new Map();
let zone = 0;

const tabs = DATA.tabs.map(({ name }) => make("button", { role: "tab", onclick: () => go(name) }, name));

function remember(name, method) {
  // A notebook's frame has no address of its own.
  if (window === window.top) history[method](null, "", name === "Zone" ? `#Zone/${zone}` : `#${name}`);
}

function drawZone({ blocks }, number) {
  if (zone !== number) {
    zone = number;
    remember("Zone", "replaceState");
  }
  return drawView(blocks);
}

function show(name) {
  const at = Math.max(DATA.tabs.findIndex((tab) => tab.name === name), 0), tab = DATA.tabs[at];
  tabs.forEach((button, number) => {
    button.setAttribute("aria-selected", number === at);
    button.tabIndex = number === at ? 0 : -1;
  });
  if (tab.name === "Zone") drawnViews.set(tab, drawChoice("Zone", DATA.zones, drawZone, zone));
  else if (!drawnViews.has(tab)) drawnViews.set(tab, drawView(tab.blocks));
  panel.setAttribute("aria-label", tab.name);
  panel.replaceChildren(drawnViews.get(tab));
}

function go(name) {
  remember(name, "pushState");
  show(name);
}

function follow() {
  const [name, number] = location.hash.slice(1).split("/");
  zone = Object.hasOwn(DATA.zones, Number(number)) ? Number(number) : zone;
  show(name);
}

const themeButton = make("button", { class: "button" });

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  themeButton.textContent = isDark ? "Light theme" : "Dark theme";
  themeButton.onclick = () => setTheme(!isDark);
  document.querySelectorAll(".chart, .plot").forEach((place) => place.redraw());
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);

document.addEventListener("zone", ({ detail }) => {
  zone = detail;
  go("Zone");
  scrollTo(0, 0);
  panel.querySelector("select").focus();
});
window.onpopstate = follow;

const tabList = make("div", { role: "tablist", "aria-label": "Views" }, tabs);
const heading = [make("h1", {}, DATA.name), make("p", {}, DATA.headline), make("p", { class: "note" }, DATA.command)];
rove(tabList, "button");
document.body.append(make("header", {}, make("div", {}, heading), themeButton), tabList, panel);
follow();
