// A configuration's results over time, or over a project's commits: a chart for each metric, and a series for each card.

import { colour, embedded, keepDrawn, look, openOnClick, plain, plot, reachOf, seriesColour, whiskers } from "./plots.js";

const MOST_LABELS = 12;
const TICK_PX = 80;
const { series, zone } = embedded("trend-data");
const local = (moment) => new Date(moment).toLocaleString("sv-SE", { timeZone: zone }); // as ISO 8601 writes it

// Measured commits stand evenly spaced, however many lie between them.
const commits = [...new Map(series.flatMap(({ runs }) => runs.flatMap(({ commit }) => (commit ? [[commit.hash, commit]] : []))))]
  .map(([, commit]) => commit)
  .toSorted((one, other) => one.position - other.position);
const places = new Map(commits.map(({ hash }, place) => [hash, place]));
const xOf = (run) => (run.commit ? places.get(run.commit.hash) : local(run.finished_at));
const named = (commit) => commit && `${commit.hash.slice(0, 7)} ${commit.subject.slice(0, 60)}`;

function commitAxis(element) {
  const every = Math.ceil((commits.length * TICK_PX) / element.clientWidth);
  const tickvals = commits.map((_, place) => place).filter((place) => (commits.length - 1 - place) % every === 0);
  return { type: "linear", range: [-0.5, commits.length - 0.5], tickvals, ticktext: tickvals.map((place) => commits[place].hash.slice(0, 7)) };
}

// A band from the commit before each step to the one after it, with a link to their comparison.
function stepMarks(metric) {
  const steps = series.flatMap(({ runs }) => runs.flatMap((run) => run.steps.filter(({ change }) => change.metric === metric).map((step) => ({ ...step, run }))));
  const colourOf = ({ change }) => colour(["worse", "slower"].includes(change.conclusion) ? "--bad" : "--good");
  const shapes = steps.map((step) => ({
    type: "rect", layer: "below", x0: places.get(step.from_commit), x1: xOf(step.run), yref: "paper", y0: 0, y1: 1, fillcolor: colourOf(step), opacity: 0.1, line: { width: 0 },
  }));
  const share = new Intl.NumberFormat("en", { style: "percent", signDisplay: "always", minimumFractionDigits: 1 });
  const annotations = steps.slice(-MOST_LABELS).map((step, index) => ({
    x: (places.get(step.from_commit) + xOf(step.run)) / 2, yref: "paper", y: 1, yanchor: "top", yshift: -16 * (index % 2), showarrow: false, captureevents: true,
    text: `<a href="/compare/?runs=${step.from_run},${step.run.id}" target="_self" style="color:${colourOf(step)}">${step.change.change === null ? "step" : share.format(step.change.change)}</a>`,
  }));
  return { shapes, annotations };
}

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
    x: own.map(xOf),
    y: figures.map(({ value }) => value),
    error_y: whiskers(figures.map(({ value, interval }) => reachOf(value, interval)), color),
    line: { color, width: 1.2 },
    marker: { symbol, size: own.map((run) => (run.regressed.includes(metric) ? 13 : 8)), color: own.map((run) => (run.regressed.includes(metric) ? colour("--bad") : color)) },
    customdata: own.map(({ id }) => `/runs/${id}/`),
    hovertext: own.map((run) => plain([named(run.commit), `Run ${run.id}`, run.stack, run.verdict, ...run.changed].filter(Boolean).join(" · "))),
    hovertemplate: "<b>%{y:,.4~r}</b><br>%{hovertext}<extra></extra>",
  };
}

function marks(metric, figureOf) {
  const changed = series.flatMap(({ runs }) => runs.filter((run) => run.changed.length));
  const line = { type: "line", layer: "below" };
  const shapes = changed.map((run) => ({ ...line, x0: xOf(run), x1: xOf(run), yref: "paper", y0: 0, y1: 1, line: { color: colour("--field-line"), width: 1, dash: "dot" } }));
  series.forEach(({ baseline }, index) => {
    const y = baseline && figureOf(baseline)?.value;
    if (typeof y === "number") shapes.push({ ...line, xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: seriesColour(index), width: 1, dash: "dash" } });
  });
  const annotations = changed.slice(-MOST_LABELS).map((run, index) => ({
    x: xOf(run), yref: "paper", y: 1, yanchor: "bottom", yshift: 14 * (index % 2), xanchor: "right", showarrow: false, text: plain(run.changed.join(", ")),
  }));
  const steps = stepMarks(metric);
  return { shapes: [...steps.shapes, ...shapes], annotations: [...steps.annotations, ...annotations] };
}

for (const element of document.querySelectorAll("[data-metric]")) {
  const { metric, unit, unitShown } = element.dataset;
  const figureOf = ({ metrics }) => (metrics[metric]?.unit === unit ? metrics[metric] : undefined);
  const traces = () => series.map((one, index) => trace(one, index, metric, figureOf));
  keepDrawn(element, async () => {
    const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true };
    await plot(element, traces(), {
      ...look(element),
      height: 320,
      margin: { l: 10, r: 14, t: 36, b: 10 },
      showlegend: series.length > 1,
      legend: { orientation: "h", y: -0.2 },
      xaxis: { ...axis, ...(commits.length ? commitAxis(element) : { type: "date", range: range() }), showgrid: false },
      yaxis: { ...axis, fixedrange: true, tickformat: ",~r", title: { text: plain(unitShown), standoff: 8 } },
      ...marks(metric, figureOf),
    });
    openOnClick(element);
  });
}
