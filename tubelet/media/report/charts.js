// Bar charts of the numbers that Python counted, each with its table.
const PLOT = { left: 34, top: 8, height: 84, below: 20 }; // pixels

/** The intervals that the filter's times touch. */
const intervals = () => [...run.edges.keys()].filter((n) => run.edges[n] < view.to && run.edges[n + 1] > view.from);
const span = (n) => `${clock(run.edges[n])} to ${clock(run.edges[n + 1])}`;

/** bars: {name, values, ink}; side by side, or else one over another. */
function plot(title, bars, sideBySide) {
  const places = intervals(), across = Math.max($("charts").clientWidth, 2 * PLOT.left);
  const slot = (across - PLOT.left) / places.length;
  const most = Math.max(1, ...bars.flatMap(({ values }) => places.map((n) => values[n])));
  const unit = 10 ** Math.max(Math.floor(Math.log10(most)) - 1, 0), top = 2 * unit * Math.ceil(most / unit / 2);
  const y = (value) => PLOT.top + PLOT.height * (1 - value / top);
  const svg = element("svg", { height: y(0) + PLOT.below, role: "img", "aria-label": title });
  for (const value of [0, top / 2, top]) {
    svg.append(
      element("line", { x1: PLOT.left, x2: across, y1: y(value), y2: y(value) }),
      element("text", { x: PLOT.left - 5, y: y(value) + 4, "text-anchor": "end" }, value));
  }
  const room = 8 * clock(end).length + 16, every = Math.ceil(room / slot);
  places.forEach((n, column) => {
    const left = PLOT.left + column * slot, thickness = (0.8 * slot) / (sideBySide ? bars.length : 1);
    if (column % every === 0 && left + room - 16 <= across) {
      svg.append(element("text", { x: left, y: y(0) + 15 }, clock(run.edges[n])));
    }
    bars.forEach(({ name, values, ink }, order) => {
      const x = left + 0.1 * slot + (sideBySide ? order * thickness : 0);
      const size = { x, width: thickness, y: y(values[n]), height: y(0) - y(values[n]), fill: `var(--${ink})` };
      if (values[n]) svg.append(element("rect", size, element("title", {}, `${span(n)}, ${name}: ${values[n]}`)));
    });
  });
  return svg;
}

/** columns: {name, values}. It is filled when it is opened. */
function numbers(columns) {
  const details = element("details", { class: "note" }, element("summary", {}, "Numbers"));
  const row = (cell, texts) => element("tr", {}, ...texts.map((text) => element(cell, {}, text ?? "")));
  details.addEventListener("toggle", () => details.append(element("div", { tabindex: 0 }, element("table", {},
    row("th", ["Interval", ...columns.map(({ name }) => name)]),
    ...intervals().map((n) => row("td", [span(n), ...columns.map(({ values }) => values[n])])),
  ))), { once: true });
  return details;
}

function chart(title, bars, sideBySide, more = []) {
  const keys = bars.map(({ name, total, ink }) =>
    element("span", { class: "key note", style: `--ink:var(--${ink})` }, name, total === undefined ? "" : `: ${total} in all`));
  const caption = element("figcaption", {}, element("h3", {}, title), ...keys);
  return element("figure", {}, caption, plot(title, bars, sideBySide), numbers([...bars, ...more]));
}

function chartsOf({ kind, name, choices }) {
  const choice = choices.find(({ label }) => label === view.label);
  if (!choice) return [element("figure", { class: "note" }, `${name}: no ${view.label}`)];
  const { series, totals } = choice;
  const counts = Object.keys(series).map((move, n) => (
    { name: move, values: series[move].count, total: totals[move], ink: n ? "second" : "first" }));
  if (kind === "line") return [chart(`Across ${name}`, counts, true)];
  const visits = series.enter;
  const occupancy = chart(kind === "zone" ? `Occupancy of ${name}` : "Tracked at once", [
    { name: "most", values: visits.max_occupancy, ink: "pale" },
    { name: "mean", values: visits.mean_occupancy, ink: "first" },
  ], false);
  if (kind === "frame") return [occupancy];
  const dwell = [{ name: "mean dwell (s)", values: visits.mean_dwell }, { name: "cut off", values: visits.cut_off }];
  return [chart(`Visits to ${name}`, counts, true, dwell), occupancy];
}

function drawCharts() {
  const hint = element("figure", { class: "note" }, "Nothing was counted. Draw a line or a zone, and replay with its options.");
  $("charts").replaceChildren(...run.counts.flatMap(chartsOf), ...(run.shapes.length ? [] : [hint]));
}
