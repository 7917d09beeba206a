// Turns this node's counters into rates, and draws their last minute.

import { text } from "./api.js";
import { html, svg } from "./dom.js";
import { short } from "./format.js";

const samples = 60;
const tokenWindow = 10;
// After a longer gap, a difference would be an average over time that nobody watched.
const maxGapSeconds = 5;

const rates = [
  { label: "Updates in the cluster", counter: "latchkey_updates_applied_total", history: [] },
  { label: "Requests to this node", counter: "latchkey_request_duration_seconds_count", history: [] },
  { label: "Lock messages from this node", counter: "latchkey_lock_messages_total", history: [] },
];
let sampledAt = -Infinity;
// tokenSamples has, for each sample of the last few seconds, its time and every token's requests.
let tokenSamples = [];

// total adds up a counter over its labels.
const total = (metrics, counter) =>
  [...metrics.matchAll(new RegExp(`^${counter}(?:\\{.*\\})? (\\S+)$`, "gm"))].reduce((sum, [, n]) => sum + Number(n), 0);

export async function sampleRates(signal) {
  const metrics = await text("metrics", {}, { signal });
  const seconds = (performance.now() - sampledAt) / 1000;
  sampledAt = performance.now();
  for (const rate of rates) {
    const now = total(metrics, rate.counter);
    const continuous = seconds < maxGapSeconds && now >= rate.last; // A restart resets a counter.
    rate.history = continuous ? [...rate.history, (now - rate.last) / seconds].slice(-samples) : [];
    rate.last = now;
  }
  const totals = new Map([...metrics.matchAll(/^latchkey_token_requests_total\{token="(.*)"\} (\S+)$/gm)].map(([, label, n]) => [unquote(label), Number(n)]));
  const continuous = seconds < maxGapSeconds && [...(tokenSamples.at(-1)?.totals ?? [])].every(([name, n]) => totals.get(name) >= n);
  tokenSamples = [...(continuous ? tokenSamples.slice(-tokenWindow) : []), { at: sampledAt, totals }];
}

const unquote = (label) => label.replace(/\\(.)/g, (_, c) => (c === "n" ? "\n" : c));

// tokenRates lists the tokens that have called this node, the busiest first.
export function tokenRates() {
  const [first, last] = [tokenSamples[0], tokenSamples.at(-1)];
  const rate = (name, requests) => (first === last ? 0 : (1000 * (requests - (first.totals.get(name) ?? 0))) / (last.at - first.at));
  return [...(last?.totals ?? [])].map(([name, requests]) => ({ name, requests, rate: rate(name, requests) }))
    .sort((a, b) => b.rate - a.rate || b.requests - a.requests);
}

export const tile = (label, value, unit, figure) =>
  html("div", { class: "card tile" }, html("h2", {}, label), html("p", {}, html("strong", {}, value), unit), figure);

export const rateTiles = () => rates.map(({ label, history }) => tile(label, history.length ? short(history.at(-1)) : "–", " /s", sparkline(history)));

function sparkline(history) {
  const peak = Math.max(1, ...history);
  const step = 100 / Math.max(1, history.length - 1);
  const points = history.map((rate, i) => `${i * step},${29 - (26 * rate) / peak}`).join(" ");
  return svg("svg", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { points: `0,30 ${points} ${(history.length - 1) * step},30` }),
    svg("polyline", { points }));
}
