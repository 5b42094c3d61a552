// Keeps a run's page current. It asks only for what follows the offsets that it already has.

import { Charts } from "./charts.js";
import { drawCurves } from "./curves.js";

const PAUSE_MS = 750;
// While a trial runs, the page asks for its readings alone this many times between two asks for all news.
const READINGS_ROUNDS = 3;
const READINGS_PAUSE_MS = 250;
const FAILED_PAUSE_MS = 3_000;
const HIDDEN_PAUSE_MS = 10_000;
const LOG_PIECES = 2_000;

const byId = (id) => document.getElementById(id);
const charts = new Charts(byId("charts"), byId("not-reported"), byId("card-legend"), (span) => ask(span).catch(() => null));
const shownParts = {};
let cursor = { source: "" };

async function ask(fields) {
  const query = new URLSearchParams(fields);
  query.set("trial", new URLSearchParams(location.search).get("trial") ?? "");
  const signal = AbortSignal.timeout(30_000);
  const response = await fetch(`${byId("run").dataset.live}?${query}`, { signal });
  if (response.redirected) document.dispatchEvent(new Event("signed-out"));
  else byId("signed-out").hidden = true;
  if (response.status === 404) location.reload(); // it was deleted, or made private
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function showParts(parts) {
  for (const [name, html] of Object.entries(parts)) {
    if (shownParts[name] === html) continue;
    shownParts[name] = html;
    document.querySelector(`[data-part=${name}]`).innerHTML = html;
  }
}

function showLog({ text, replace }) {
  const log = byId("log");
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  if (replace && log.textContent !== text) log.textContent = text;
  if (!replace && text) log.append(text);
  while (log.childNodes.length > LOG_PIECES) log.firstChild.remove();
  byId("log-card").hidden = !log.hasChildNodes();
  return () => following && log.scrollTo(0, log.scrollHeight);
}

async function show(news) {
  document.title = news.title;
  showParts(news.parts);
  drawCurves();
  const follow = showLog(news.log);
  charts.add(news.telemetry, news.source);
  byId("telemetry").hidden = charts.length === 0;
  await charts.draw();
  follow();
  cursor = { stage: news.stage, source: news.source, log: news.log.offset };
  if (!news.telemetry || charts.isCrowded) return; // it then starts afresh from the server's thinned series
  Object.assign(cursor, { steps: news.telemetry.steps_offset, requests: news.telemetry.requests_offset });
  passReadings(news.telemetry);
}

function passReadings(readings) {
  cursor.samples = readings.offset;
  readings.further_cards.forEach(({ offset }, index) => (cursor[`samples.${index + 1}`] = offset));
}

async function followReadings(trial) {
  for (let round = 0; round < READINGS_ROUNDS && !document.hidden; round++) {
    await pause(READINGS_PAUSE_MS);
    const readings = await ask({ ...cursor, readings_of: trial }).catch(() => null);
    if (!readings) return;
    const areNew = readings.offset > cursor.samples;
    charts.addReadings(readings);
    passReadings(readings);
    if (areNew) await charts.draw();
  }
}

function pause(ms) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    const timer = setTimeout(wake, document.hidden ? HIDDEN_PAUSE_MS : ms);
    document.addEventListener("visibilitychange", wake);
  });
}

for (;;) {
  const news = await ask(cursor).catch(() => null);
  byId("connection").hidden = news !== null;
  if (news) await show(news);
  if (news && !news.open) break;
  const isLive = news?.running_trial && cursor.samples;
  if (isLive) await followReadings(news.running_trial);
  await pause(isLive ? READINGS_PAUSE_MS : news ? PAUSE_MS : FAILED_PAUSE_MS);
}
