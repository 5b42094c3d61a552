// A trial's step times or requests in flight, and its devices' readings, stacked over one time axis, with its phases behind them.

import { cardColour, cardDash, colour, keepDrawn, look, plot } from "./plots.js";

const ROWS = [
  { field: "temperature_c", title: "Temperature", unit: "°C", colour: "--temperature" },
  { field: "clock_mhz", title: "Frequency", unit: "MHz", colour: "--frequency", fromZero: true },
  { field: "power_w", title: "Power", unit: "W", colour: "--power", fromZero: true },
  { field: "utilization_pct", title: "Utilisation", unit: "%", colour: "--load", range: [0, 105] },
  { field: "memory_bytes", title: "Memory used", unit: "GiB", colour: "--memory", fromZero: true, scale: 2 ** 30, digits: 2 },
];
// These two come from the workload, each in a series of its own.
const REQUESTS = { series: "requests", field: "in_flight", title: "In flight", unit: "requests", colour: "--text", fromZero: true, shape: "hv" };
const STEPS = { series: "steps", field: "step_s", title: "Step time", unit: "ms", colour: "--text", fromZero: true, scale: 0.001, digits: 3 };
const PHASES = { starting: "start", warmup: "warm-up", finishing: "" };
// NVML's bits for a slowdown. The others, such as "idle" and the power cap, are normal.
const SLOWDOWNS = { 0x8: "hardware slowdown", 0x20: "thermal", 0x40: "hardware thermal", 0x80: "power brake" };
const MOST_POINTS = { ofOneCard: 20_000, ofEachOfSeveral: 5_000 };
const ROW_PX = 108;
const TITLE_PX = 28;
const MARGIN = { l: 50, r: 6, t: 22, b: 40 };

const axis = (index) => (index ? index + 1 : "");
const readingsIn = (telemetry) => (telemetry ? [telemetry, ...telemetry.further_cards] : []);

function extended(known, news) {
  for (const [field, values] of Object.entries(news ?? {})) known[field] = (known[field] ?? []).concat(values);
  return known;
}

export class Charts {
  #cards = []; // the columns of each
  #names = []; // empty for a single device
  #picked = null; // the card whose lines stand out
  #steps = { time: [], step_s: [] };
  #requests = { time: [], in_flight: [] };
  #phases = [];
  #doubts = [];
  #zoomed = null; // every series in more detail, over the time that is in view
  #zooms = 0;
  #listening = false;

  constructor(element, notReported, legend, fetchDetail) {
    this.legend = legend;
    this.fetchDetail = fetchDetail;
    this.element = element;
    this.notReported = notReported;
    keepDrawn(element, () => this.draw());
  }

  get length() {
    return (this.#cards[0]?.time.length ?? 0) + this.#steps.time.length + this.#requests.time.length;
  }

  get isCrowded() {
    if (this.length > MOST_POINTS.ofOneCard) return true;
    return this.#cards.length > 1 && this.#cards[0].time.length > MOST_POINTS.ofEachOfSeveral;
  }

  get #end() {
    return Math.max(...[...this.#cards, this.#steps, this.#requests].map(({ time }) => time.at(-1) ?? 0));
  }

  add(telemetry, trial) {
    this.trial = trial;
    if (!telemetry || telemetry.replace) this.#zoomed = null;
    if (!telemetry || telemetry.replace_steps) this.#steps = { time: [], step_s: [] };
    extended(this.#steps, telemetry?.steps);
    if (!telemetry || telemetry.replace_requests) this.#requests = { time: [], in_flight: [] };
    extended(this.#requests, telemetry?.requests);
    this.addReadings(telemetry);
    this.#name(telemetry?.card_names ?? []);
    this.#phases = telemetry?.phases ?? [];
    this.#doubts = telemetry?.doubts ?? [];
  }

  addReadings(telemetry) {
    this.#cards = readingsIn(telemetry).map(({ columns, replace }, card) => extended(replace ? {} : this.#cards[card], columns));
  }

  #name(names) {
    if (String(names) === String(this.#names)) return;
    [this.#names, this.#picked] = [names, null];
    this.legend.replaceChildren(...names.map((name, card) => {
      const button = Object.assign(document.createElement("button"), { type: "button", textContent: name });
      button.addEventListener("click", () => {
        this.#picked = this.#picked === card ? null : card;
        this.draw();
      });
      return button;
    }));
  }

  #sources(row) {
    return row.series ? [this.#source(row)] : this.#cards.map((_, card) => this.#source(row, card));
  }

  #source(row, card) {
    const own = row === STEPS ? this.#steps : this.#requests;
    const [whole, part] = row.series ? [own, this.#zoomed?.[row.series]] : [this.#cards[card], readingsIn(this.#zoomed)[card]?.columns];
    if (!part?.time.length) return whole;
    // The rest stays, so that the axis can be panned and reset.
    const before = whole.time.findLastIndex((time) => time < part.time[0]) + 1;
    const after = whole.time.findLastIndex((time) => time <= part.time.at(-1)) + 1;
    const spliced = Object.entries(whole).map(([field, values]) => [field, [...values.slice(0, before), ...part[field], ...values.slice(after)]]);
    return Object.fromEntries(spliced);
  }

  async #zoom(change) {
    const [from, to] = change["xaxis.range"] ?? [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (to === undefined && !change["xaxis.autorange"]) return;
    const mine = ++this.#zooms;
    const milliseconds = (seconds) => Math.max(Math.round(1000 * seconds), 0);
    const detail = to === undefined ? null : await this.fetchDetail({ from: milliseconds(from), to: milliseconds(to) });
    if (mine !== this.#zooms) return;
    this.#zoomed = detail?.columns ? detail : null;
    await this.draw();
  }

  async draw() {
    if (!this.length) return;
    const rows = [REQUESTS, STEPS, ...ROWS].filter((row) => this.#sources(row).some((source) => source[row.field].some((value) => value !== null)));
    const missing = this.#cards[0].time.length ? ROWS.filter((row) => !rows.includes(row)).map((row) => row.title) : [];
    this.notReported.textContent = missing.length ? `Not available on this device: ${missing.join(", ").toLowerCase()}.` : "";
    if (!rows.length) return;
    const traces = [...rows.flatMap((row, index) => this.#traces(row, index)), ...this.#slowdowns(rows)];
    [...this.legend.children].forEach((button, card) => {
      button.style.setProperty("--line-colour", cardColour(card));
      button.setAttribute("aria-pressed", this.#picked === card);
    });
    await plot(this.element, traces, this.#layout(rows));
    if (!this.#listening) this.element.on("plotly_relayout", (change) => this.#zoom(change));
    this.#listening = true;
  }

  #traces(row, index) {
    const traces = this.#sources(row).map((source) => this.#trace(row, index, source));
    if (traces.length === 1) return traces;
    return traces.map((trace, card) => ({
      ...trace,
      name: this.#names[card],
      line: { color: cardColour(card), dash: cardDash(card), width: this.#picked === card ? 2.2 : 1.2 },
      opacity: [null, card].includes(this.#picked) ? 1 : 0.15,
      hovertemplate: `%{fullData.name}: ${trace.hovertemplate}`,
    }));
  }

  #trace(row, index, { time, [row.field]: values }) {
    return {
      x: time,
      y: values.map((value) => (value === null ? null : value / (row.scale ?? 1))),
      yaxis: `y${axis(index)}`,
      name: row.title,
      mode: time.length > (row === STEPS ? 60 : 3) ? "lines" : "lines+markers",
      line: { color: colour(row.colour), width: row === STEPS ? 1 : 1.6, shape: row.shape },
      marker: { size: 4 },
      hovertemplate: `%{y:,.${row.digits ?? 0}f} ${row.unit}<extra></extra>`,
    };
  }

  #slowdowns(rows) {
    const index = rows.findIndex((row) => row.field === "clock_mhz");
    const marks = { x: [], y: [], text: [] };
    this.#cards.forEach((columns, card) => {
      columns.throttle_reasons.forEach((mask, at) => {
        const names = Object.keys(SLOWDOWNS).filter((bit) => mask & bit).map((bit) => SLOWDOWNS[bit]);
        if (!names.length) return;
        marks.x.push(columns.time[at]);
        marks.y.push(columns.clock_mhz[at]);
        marks.text.push([this.#names[card], ...names].filter(Boolean).join(", "));
      });
    });
    if (index < 0 || !marks.x.length) return [];
    const marker = { color: colour("--bad"), size: 4 };
    return [{ ...marks, yaxis: `y${axis(index)}`, name: "Throttled", mode: "markers", marker, hovertemplate: "Throttled: %{text}<extra></extra>" }];
  }

  #layout(rows) {
    const rowPx = Math.max(ROW_PX, 400 / rows.length);
    const plotPx = rows.length * rowPx;
    const grid = { gridcolor: colour("--line"), zeroline: false };
    const layout = {
      ...look(this.element),
      height: plotPx + MARGIN.t + MARGIN.b,
      margin: MARGIN,
      showlegend: false,
      hovermode: "x unified",
      hoversubplots: this.#cards.length > 1 ? "single" : "axis", // every card in every row would not fit
      xaxis: {
        ...grid,
        uirevision: this.trial, // keeps the zoom. The other axes must not: a new row takes one over
        showgrid: false,
        anchor: `y${axis(rows.length - 1)}`,
        title: { text: "Seconds since the trial started", standoff: 8, font: { size: 11 } },
        hoverformat: ".1f",
        spikethickness: 1,
        spikecolor: colour("--muted"),
        autorangeoptions: { minallowed: 0, maxallowed: Math.max(this.#end, 0.2) },
      },
      ...this.#phaseMarks(),
    };
    rows.forEach((row, index) => {
      const top = 1 - (index * rowPx + TITLE_PX) / plotPx;
      const domain = [Math.max(1 - ((index + 1) * rowPx) / plotPx, 0), top];
      const scale = { range: row.range, rangemode: row.fromZero ? "tozero" : "normal" };
      layout[`yaxis${axis(index)}`] = { ...grid, ...scale, domain, nticks: 4, ticklabelstandoff: 4, fixedrange: true, tickformat: ",~f" };
      layout.annotations.push(this.#rowTitle(row, top));
    });
    this.#markDoubts(layout);
    return layout;
  }

  // What made the trial suspect, over the time in which it was seen.
  #markDoubts({ shapes, annotations }) {
    const color = colour("--bad");
    const shown = this.#doubts.filter(({ spans }) => spans.length);
    const opacity = Math.min(0.11, 0.2 / shown.length); // those of several cards lie on each other
    [...Map.groupBy(shown, ({ title }) => title)].forEach(([title, alike], index) => {
      const spans = alike.flatMap((doubt) => doubt.spans).toSorted((a, b) => a[0] - b[0]);
      for (const [x0, x1] of spans) {
        shapes.push({ type: "rect", xref: "x", yref: "paper", x0, x1: Math.max(x1, x0 + this.#end / 300), y0: 0, y1: 1, layer: "below", fillcolor: color, opacity, line: { width: 0 } });
      }
      const [x, xanchor] = spans[0][0] < this.#end / 2 ? [Math.max(spans[0][0], this.#end / 3), "left"] : [spans.at(-1)[1], "right"];
      annotations.push({ text: title, x, xanchor, yref: "paper", y: 1, yanchor: "top", yshift: -15 * index, font: { color }, showarrow: false });
    });
  }

  #rowTitle(row, top) {
    const throttled = row.field === "clock_mhz" && this.#slowdowns([row]).length;
    const legend = throttled ? `  <span style="color:${colour("--bad")}">● throttled</span>` : "";
    const place = { xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom", bgcolor: colour("--card") };
    const font = { size: 12, color: colour("--text") };
    return { ...place, text: `<b>${row.title}</b> (${row.unit})${legend}`, font, showarrow: false };
  }

  #phaseMarks() {
    const now = this.#end;
    const shapes = [];
    const annotations = [];
    for (const phase of this.#phases) {
      const [x0, x1] = [phase.start_s, Math.min(phase.end_s ?? now, now)];
      if (x0 >= now) continue;
      const span = { xref: "x", yref: "paper", y0: 0, y1: 1, layer: "below" };
      if (phase.timed) shapes.push({ ...span, type: "rect", x0, x1, fillcolor: colour("--timed"), line: { width: 0 } });
      if (x0) shapes.push({ ...span, type: "line", x0, x1: x0, line: { color: colour("--field-line"), width: 1, dash: "dot" } });
      const text = phase.timed ? `timed: ${phase.name}` : (PHASES[phase.name] ?? phase.name.replace(/\W/g, " "));
      const roomPx = ((x1 - x0) / now) * (this.element.clientWidth - MARGIN.l);
      if (text && roomPx > text.length * 6) {
        annotations.push({ text, x: (x0 + x1) / 2, yref: "paper", y: 1, yanchor: "bottom", showarrow: false });
      }
    }
    return { shapes, annotations };
  }
}
