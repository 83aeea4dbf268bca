// The dialog that shows the call or the frame which the address names, over any tab.

function drawNotes(lines) {
  return DRAWERS.words({ tone: "note", lines });
}

// Each pair is a name and its value.
function drawFacts(pairs) {
  return make("dl", { class: "facts" }, pairs.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
}

function drawPart(title, ...children) {
  return make("section", {}, make("h3", {}, title), ...children);
}

// A button that makes some changes to the state. With no changes it is there, but does nothing.
function drawStep(name, changes) {
  const onclick = () => changes && state.set(changes);
  return make("button", { class: "button", "aria-disabled": !changes, "data-step": name, onclick }, name);
}

// Null unless the text is a whole number.
function wholeNumberIn(text) {
  return /^\d{1,15}$/.test(text) ? Number(text) : null;
}

// A promise of the `title`, `steps` and `body` of what the address names, or of null.
function chosenCloseUp() {
  if (state.get("call") != null) return callView(state.get("call"));
  if (state.get("frame") != null) return frameView(state.get("frame"));
  return null;
}

function drawCloseUp() {
  const dialog = make("dialog", { class: "close-up", "aria-labelledby": "close-up-title" });
  let latest = null;

  function close() {
    state.set({ call: null, frame: null });
  }

  function fill({ title, steps, body }) {
    // A reader who steps from call to call keeps the focus on that button.
    const step = dialog.contains(document.activeElement) ? document.activeElement.dataset.step : null;
    const heading = make("h2", { id: "close-up-title", tabindex: -1 }, title);
    const closer = make("button", { class: "button", onclick: close }, "Close");
    const buttons = make("nav", { class: "controls", "aria-label": "Others like it" }, steps);
    dialog.replaceChildren(make("div", { class: "top" }, heading, closer), make("div", { class: "body" }, buttons, ...body));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
    (steps.find((button) => button.dataset.step === step) ?? heading).focus();
  }

  async function show() {
    const asked = (latest = chosenCloseUp());
    const view = await asked;
    if (asked !== latest) return;
    if (view) fill(view);
    else if (dialog.open) dialog.close();
  }

  // The browser closes it for Escape. A press on the dialog itself is one on its backdrop.
  dialog.oncancel = close;
  dialog.onpointerdown = ({ target, clientX }) => {
    const { left, right } = dialog.getBoundingClientRect();
    if (target === dialog && (clientX < left || clientX > right)) close();
  };
  state.watch(dialog, ["call", "frame"], show);
  show();
  return dialog;
}
