// The light and dark themes. The system's is used until the reader chooses one.

const THEMES = ["light", "dark"];
const THEME_ITEM = "perfzone-theme";

// A browser may refuse storage to a page that is opened from a file, or is in a sandbox.
function storedTheme() {
  try {
    return localStorage.getItem(THEME_ITEM);
  } catch {
    return null;
  }
}

// Where storage is refused, the address keeps the choice.
function keepTheme(theme) {
  try {
    localStorage.setItem(THEME_ITEM, theme);
    state.set({ theme: null }, { replace: true });
  } catch {
    state.set({ theme }, { replace: true });
  }
}

function drawThemeButton() {
  const button = make("button", { class: "button" });
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  let chosen = THEMES.find((theme) => theme === storedTheme());

  function apply() {
    const wanted = state.get("theme");
    if (THEMES.includes(wanted)) chosen = wanted;
    else if (wanted != null) state.complain("theme", `There is no theme "${wanted}". There are light and dark.`);
    const isDark = chosen ? chosen === "dark" : prefersDark.matches;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light theme" : "Dark theme";
  }

  button.onclick = () => {
    chosen = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    keepTheme(chosen);
    apply();
  };
  prefersDark.onchange = apply;
  state.watch(button, ["theme"], () => {
    // Back has led to an address from before the choice.
    if (chosen && state.get("theme") == null) keepTheme(chosen);
    apply();
  });
  apply();
  return button;
}
