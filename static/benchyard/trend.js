// A configuration's results over time: a chart for each metric, and a series for each card.

import { colour, CONFIG, embedded, keepDrawn, look, openOnClick, plain, reachOf, seriesColour, whiskers } from "./plots.js";

const MOST_LABELS = 12;
const { series, zone } = embedded("trend-data");
const local = (moment) => new Date(moment).toLocaleString("sv-SE", { timeZone: zone }); // as ISO 8601 writes it

// Left to itself, plotly gives results of one second ticks of milliseconds.
function range() {
  const moments = series.flatMap(({ runs }) => runs.map((run) => Date.parse(run.finished_at)));
  const [first, last] = [Math.min(...moments), Math.max(...moments)];
  const room = Math.max((last - first) / 25, last - first < 60_000 ? 3_600_000 : 0);
  return [local(first - room), local(last + room)];
}

function trace({ name, runs }, index, metric, figureOf) {
  const own = runs.filter(figureOf);
  const figures = own.map(figureOf);
  const color = seriesColour(index);
  const symbol = own.map((run) => (run.regressed.includes(metric) ? "triangle-down" : run.verdict === "suspect" ? "circle-open" : "circle"));
  return {
    name: plain(name),
    mode: "lines+markers",
    x: own.map((run) => local(run.finished_at)),
    y: figures.map(({ value }) => value),
    error_y: whiskers(figures.map(({ value, interval }) => reachOf(value, interval)), color),
    line: { color, width: 1.2 },
    marker: { symbol, size: own.map((run) => (run.regressed.includes(metric) ? 13 : 8)), color: own.map((run) => (run.regressed.includes(metric) ? colour("--bad") : color)) },
    customdata: own.map(({ id }) => `/runs/${id}/`),
    hovertext: own.map((run) => plain([`Run ${run.id}`, run.stack, run.verdict, ...run.changed].filter(Boolean).join(" · "))),
    hovertemplate: "<b>%{y:,.4~r}</b><br>%{hovertext}<extra></extra>",
  };
}

function marks(figureOf) {
  const changed = series.flatMap(({ runs }) => runs.filter((run) => run.changed.length));
  const line = { type: "line", layer: "below" };
  const shapes = changed.map((run) => ({ ...line, x0: local(run.finished_at), x1: local(run.finished_at), yref: "paper", y0: 0, y1: 1, line: { color: colour("--field-line"), width: 1, dash: "dot" } }));
  series.forEach(({ baseline }, index) => {
    const y = baseline && figureOf(baseline)?.value;
    if (typeof y === "number") shapes.push({ ...line, xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: seriesColour(index), width: 1, dash: "dash" } });
  });
  const annotations = changed.slice(-MOST_LABELS).map((run, index) => ({
    x: local(run.finished_at), yref: "paper", y: 1, yanchor: "bottom", yshift: 14 * (index % 2), xanchor: "right", showarrow: false, text: plain(run.changed.join(", ")),
  }));
  return { shapes, annotations };
}

for (const element of document.querySelectorAll("[data-metric]")) {
  const { metric, unit } = element.dataset;
  const figureOf = ({ metrics }) => (metrics[metric]?.unit === unit ? metrics[metric] : undefined);
  const traces = () => series.map((one, index) => trace(one, index, metric, figureOf));
  keepDrawn(element, async () => {
    const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true };
    await Plotly.react(element, traces(), {
      ...look(element),
      height: 320,
      margin: { l: 10, r: 14, t: 36, b: 10 },
      showlegend: series.length > 1,
      legend: { orientation: "h", y: -0.2 },
      xaxis: { ...axis, type: "date", range: range(), showgrid: false },
      yaxis: { ...axis, fixedrange: true, tickformat: ",~r", title: { text: plain(unit), standoff: 8 } },
      ...marks(figureOf),
    }, CONFIG);
    openOnClick(element);
  });
}
