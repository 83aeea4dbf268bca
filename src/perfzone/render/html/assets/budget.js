// The time that a frame may take. The address has it as the reader typed it.

// As `perfzone frames --budget` reads them, in nanoseconds. A bare number is in milliseconds.
const BUDGET_UNITS = new Map([
  ["", 1e6], ["ns", 1], ["us", 1e3], ["\u00b5s", 1e3], ["\u03bcs", 1e3], ["ms", 1e6], ["s", 1e9],
  ["m", 60e9], ["min", 60e9], ["h", 3600e9], ["d", 86400e9],
]);
const BUDGET_RATES = ["fps", "hz"];
const TYPING_PAUSE_MS = 400;

// Nanoseconds, or null if the text is no budget.
function parseBudget(text) {
  const [, digits, unit] = /^\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(\S*)\s*$/.exec(text.toLowerCase()) ?? [];
  const ns = Math.round(BUDGET_RATES.includes(unit) ? 1e9 / digits : digits * BUDGET_UNITS.get(unit));
  return ns > 0 && ns < 2 ** 63 ? ns : null;
}

// The address's budget, or else the one that the page was made with. An empty one means none.
function budgetNs() {
  const text = state.get("budget");
  return text == null ? DATA.frames.budget?.ns ?? null : parseBudget(text);
}

function drawBudgetField() {
  const given = DATA.frames.budget ? `${DATA.frames.budget.ns / 1e6}ms` : "";
  const problem = make("span", { id: "budget-problem", class: "problem", role: "alert" });
  const field = make("input", {
    type: "text", size: 14, placeholder: "16.6ms or 60fps", autocomplete: "off", autocapitalize: "off",
    spellcheck: "false", "aria-describedby": problem.id,
  });
  const element = make("div", { class: "controls budget" }, make("label", {}, "Budget", field), problem);
  let timer = null;
  let isEditing = false;

  // One edit, however many keys it takes, is one step for Back.
  function commit() {
    clearTimeout(timer);
    if (!element.isConnected) return;
    state.set({ budget: field.value === given ? null : field.value }, { replace: isEditing });
  }

  function finishEdit() {
    commit();
    isEditing = false;
  }

  function show() {
    const text = state.get("budget") ?? given;
    const isBad = text.trim() !== "" && parseBudget(text) == null;
    isEditing = field.value === text && document.activeElement === field;
    if (field.value !== text) field.value = text;
    field.setAttribute("aria-invalid", isBad);
    problem.textContent = isBad ? `"${text}" is not a budget. Give a time or a rate, as in 16.6ms or 60fps.` : "";
  }

  // On the way to "60fps" the text is no budget, and that is not worth a complaint.
  field.oninput = () => {
    clearTimeout(timer);
    if (parseBudget(field.value) != null || !field.value) timer = setTimeout(commit, TYPING_PAUSE_MS);
  };
  field.onchange = finishEdit;
  field.addEventListener("keydown", ({ key }) => key === "Enter" && finishEdit());
  state.watch(element, ["budget"], show);
  show();
  return element;
}

function drawBudgetedFrames(block) {
  const place = make("div");
  const show = () => place.replaceChildren(drawFrameTimes({ ...block, limit: budgetNs() }));
  state.watch(place, ["budget"], show);
  show();
  return place;
}

DRAWERS.budgetField = drawBudgetField;
DRAWERS.budgetedFrames = drawBudgetedFrames;
