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

// Shows as code any command or option that a sentence has between backticks.
function withCode(text) {
  const pieces = text.split(/`((?:perfzone|run |--)[^`]*)`/);
  return pieces.map((piece, at) => (at % 2 ? make("code", {}, piece) : piece));
}

// Each link is a start, an end and a zone. Python counts the first two in whole characters.
function withLinks(text, links = []) {
  const characters = [...text];
  const between = (start, end) => characters.slice(start, end).join("");
  const pieces = [];
  let done = 0;
  for (const [start, end, study] of links) {
    pieces.push(...withCode(between(done, start)), zoneLink(between(start, end), study));
    done = end;
  }
  return [...pieces, ...withCode(between(done))];
}
