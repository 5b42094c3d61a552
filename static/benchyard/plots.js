// What every chart shares: the page's colours and type, and when to draw it again.

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
export const CONFIG = { displayModeBar: false, showTips: false };

export const look = (element) => ({
  width: element.clientWidth,
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("--muted") },
  hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), font: { color: colour("--text") } },
});

export function keepDrawn(element, draw) {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  let width = 0;
  new ResizeObserver(() => {
    if (width !== element.clientWidth) draw();
    width = element.clientWidth;
  }).observe(element);
}

export const SERIES_COLOURS = ["--load", "--temperature", "--frequency", "--power", "--warn", "--memory"];
export const seriesColour = (index) => colour(SERIES_COLOURS[index % SERIES_COLOURS.length]);
const CARD_COLOURS = [...SERIES_COLOURS, "--rose", "--lime"];
export const cardColour = (index) => colour(CARD_COLOURS[index % CARD_COLOURS.length]);
export const cardDash = (index) => ["solid", "dot", "dash"][Math.floor(index / CARD_COLOURS.length) % 3];
export const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;"); // plotly reads tags
export const embedded = (id) => JSON.parse(document.getElementById(id).textContent);

// Each reach is [below, above], or null for a point without an interval.
export const whiskers = (reaches, color = colour("--muted")) => ({
  type: "data",
  symmetric: false,
  arrayminus: reaches.map((reach) => reach?.[0] ?? null),
  array: reaches.map((reach) => reach?.[1] ?? null),
  color,
  thickness: 1.4,
  width: 4,
});

// A metric's interval as a reach for `whiskers`.
export const reachOf = (value, interval) => interval && [value - interval[0], interval[1] - value];

// A point's `customdata` is its address.
export function openOnClick(element) {
  element.removeAllListeners("plotly_click");
  element.on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
}
