// Links to the page's own views, and text that has such links in it.

// The zones with a full view come first, and then those with a short one.
const ZONES = [...DATA.zones, ...DATA.other_zones];

// These belong to one tab or one zone, and are dropped when the reader goes to another.
const VIEW_KEYS = { call: null, frame: null, against: null, given: null, flame: null };

// A link to another view, which opens at its top.
function viewLink(changes, ...children) {
  const link = stateLink({ ...VIEW_KEYS, ...changes }, ...children);
  link.addEventListener("click", ({ defaultPrevented: isFollowedHere }) => {
    if (!isFollowedHere) return;
    scrollTo(0, 0);
    document.querySelector("main").focus({ preventScroll: true });
  });
  return link;
}

// `study` is a place in ZONES. Without one, the text is not a zone's name.
function zoneLink(text, study) {
  if (study == null) return make("span", {}, text);
  return viewLink({ tab: "Zone", zone: ZONES[study].name }, text);
}

// Each link is a start, an end and a zone. Python counts the first two in whole characters.
function withLinks(text, links = []) {
  const characters = [...text];
  const between = (start, end) => characters.slice(start, end).join("");
  const pieces = [];
  let done = 0;
  for (const [start, end, study] of links) {
    pieces.push(between(done, start), zoneLink(between(start, end), study));
    done = end;
  }
  return [...pieces, between(done)];
}

// A query ends its sentence, and may have backticks of its own. Other code has none.
const CODE_IN_A_SENTENCE = /((?<=: )`.+`(?=\.$)|(?<=^| )`[^`]+`(?=[ .,:;]|$))/;

// Shows as code whatever the text has between backticks.
function withCode(text) {
  return text.split(CODE_IN_A_SENTENCE).map((piece, at) => (at % 2 ? make("code", {}, piece.slice(1, -1)) : piece));
}

function drawSentence(text, links) {
  return withLinks(text, links).flatMap((piece) => (typeof piece === "string" ? withCode(piece) : piece));
}
