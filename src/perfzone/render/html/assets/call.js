// The view of one call.

function openCall(number) {
  state.set({ call: String(number), frame: null });
}
