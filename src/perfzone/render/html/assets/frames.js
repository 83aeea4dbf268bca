// The Frames tab.

function openFrame(index) {
  state.set({ frame: String(index), call: null });
}
