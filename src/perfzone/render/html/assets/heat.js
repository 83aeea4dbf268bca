// The heat map: for each range of a counter or tag, how its calls spread over the durations.

// The calls in each cell, by column and then by row. In a zoom they are counted from the dots.
function heatCounts({ zone, series, rows, columns, counts }, span) {
  if (!span) return { counts };
  const [rowEdges, columnEdges] = [rows, columns].map((bands) => bands.map(([low]) => low));
  const inSpan = columns.map(() => rows.map(() => 0));
  const calls = drawnCalls(zone, series).filter(({ start }) => isInSpan(span, start));
  for (const { value, duration, weight } of calls) {
    inSpan[bandOf(columnEdges, value)][bandOf(rowEdges, duration)] += weight;
  }
  return { counts: inSpan, note: estimateNote(zone, calls) };
}

function heatCell(count, total) {
  const share = count / total;
  const percent = share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
  // The darkest shade is still light enough for its figure to be read.
  return make("td", { style: `--shade: ${Math.round(55 * Math.sqrt(share))}%` }, count ? percent : "");
}

function bandHeading([low, high], word, scope) {
  return make("th", { scope }, rangeInWords(low, high, word));
}

function heatTable({ name, unit, rows, columns }, counts, mark) {
  const shown = [...columns.keys()].filter((column) => sumOf(counts[column]));
  if (!shown.length) return make("p", { class: "note" }, NO_CALLS);
  const wordOf = (bands, bandsUnit) => distinctFigures(bandsUnit, bands.map(([low]) => low));
  const [wordRow, wordColumn] = [wordOf(rows, "time"), wordOf(columns, unit)];

  const head = make("thead", {},
    make("tr", {}, make("td"), make("th", { colspan: shown.length, class: "axis-name" }, name)),
    make("tr", {}, make("th", { class: "axis-name" }, "duration"),
      shown.map((column) => bandHeading(columns[column], wordColumn, "col"))));
  const body = rows.map((band, row) => make("tr", {}, bandHeading(band, wordRow, "row"),
    shown.map((column) => heatCell(counts[column][row], sumOf(counts[column])))));
  const totals = shown.map((column) => make("td", {}, mark + figure("count", Math.round(sumOf(counts[column])))));
  const foot = make("tfoot", {}, make("tr", {}, make("th", { scope: "row" }, "calls"), totals));
  return drawScroller(make("table", { class: "heat" }, head, make("tbody", {}, body.reverse()), foot));
}

function drawHeat(block) {
  const place = make("div");

  function show() {
    const { counts, note } = heatCounts(block, zoom.span());
    const table = heatTable(block, counts, note || block.is_estimate ? "~" : "");
    place.replaceChildren(table, make("p", { class: "note" }, note ?? ""));
  }

  state.watch(place, zoom.keys, show);
  show();
  return place;
}

DRAWERS.heat = drawHeat;
