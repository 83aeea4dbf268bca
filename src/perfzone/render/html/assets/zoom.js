// The one span of time to which every chart is limited. The address has it as `from` and `to`, in
// nanoseconds from the start of the recording.

const zoom = {
  keys: ["from", "to"],

  // [from, to], or null if the whole run is shown or the address has no sound span.
  span() {
    const [from, to] = this.keys.map((key) => Number(state.get(key)?.trim() || NaN));
    const isSound = from < to && Math.max(-from, to) < 2 ** 63;
    return isSound ? [from, to] : null;
  },

  // A span that has no length is ignored.
  to(fromNs, toNs) {
    const [from, to] = [Math.round(fromNs), Math.round(toNs)];
    if (from < to) state.set({ from: String(from), to: String(to) });
  },

  reset() {
    state.set({ from: null, to: null });
  },
};

// Whether something that began at `ns` is in the span. Everything is in a span of null.
function isInSpan(span, ns) {
  return !span || (ns >= span[0] && ns < span[1]);
}

// The way back from a zoom. It floats, so that no chart moves under the pointer as it appears.
function drawZoomBar() {
  const words = make("span", { role: "status" });
  const bar = make("div", { class: "zoom-bar" }, words, make("button", { class: "button", onclick }, "Show the whole run"));

  function onclick() {
    zoom.reset();
    // The button is now hidden, and cannot keep the focus.
    document.querySelector(".plot")?.focus({ preventScroll: true, focusVisible: false });
  }

  function show() {
    const span = zoom.span();
    bar.hidden = !span;
    words.textContent = span ? `The charts show ${rangeInWords(...span, distinctFigures("time", span))}` : "";
    const given = zoom.keys.filter((key) => state.get(key) != null);
    if (!span && given.length) {
      const asked = given.map((key) => `${key} "${state.get(key)}"`).join(" ");
      state.complain(zoom.keys, `The address asks for a zoom ${asked}, which is not a span of time. The whole run is shown.`);
    }
  }

  state.watch(bar, zoom.keys, show);
  show();
  return bar;
}
