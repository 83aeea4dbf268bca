// Unpacks the data that packs.py has compressed, each part when it is first needed.

const unpacked = new Map();

// A promise of the data.
function unpack(text) {
  if (!unpacked.has(text)) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(text, new Response(stream).json());
  }
  return unpacked.get(text);
}

// A promise of one item of a packed list, or of null if the list is too short.
async function itemOf({ length, each, packs }, at) {
  if (at >= length) return null;
  const items = await unpack(packs[Math.floor(at / each)]);
  return items[at % each];
}
