// The Tenants view: the quotas with their use, and for an unlimited token all tokens.

import { json } from "./api.js";
import { $, html, render, say, tag } from "./dom.js";
import { count, duration, moment, size } from "./format.js";
import { spell } from "./names.js";
import { complaint } from "./notice.js";
import { correct, link } from "./place.js";
import { session, unlimited } from "./session.js";
import { repeat, rest } from "./time.js";

const periodMs = 2000;
const rowsShown = 50;
const nearlyFull = 0.9;

const view = $("#tenants-view");
const filter = $(".prefix input", view);
let [quotas, tokens] = [undefined, undefined];

export function show({ prefix = "" }, signal) {
  if (filter.value !== prefix) filter.value = prefix;
  draw();
  repeat(periodMs, signal, async () => {
    if (!session.serving) return view.classList.add("stale");
    const began = performance.now();
    const items = async (path) => (await json(path, {}, { signal })).items;
    [quotas, tokens] = await Promise.all([items("v1/quotas"), unlimited() ? items("v1/tokens") : undefined]);
    quotas.sort((a, b) => fullness(b) - fullness(a));
    view.classList.remove("stale");
    say($(".notice", view), "");
    draw();
    await rest(began, signal);
  }, (error) => {
    view.classList.add("stale");
    say($(".notice", view), complaint(error));
  });
}

function draw() {
  const has = (name) => name.includes(filter.value);
  fill($("#quota-list"), quotas, ({ prefix }) => has(prefix), quotaRow);
  fill($("#token-list"), tokens, ({ name, grants }) => has(name) || grants.some(({ prefix }) => has(prefix)), tokenRow);
}

function fill(card, items, matches, row) {
  card.hidden = !items;
  if (!items) return;
  const found = items.filter(matches);
  render($("tbody", card), found.slice(0, rowsShown).map(row));
  $("table", card).hidden = found.length === 0;
  $(".empty", card).hidden = items.length > 0;
  say($("h2 span", card), items.length > Math.min(found.length, rowsShown) ? `${count(Math.min(found.length, rowsShown))} of ${count(items.length)} shown` : "");
}

const share = (used, most) => (most ? used / most : 0);
const fullness = (quota) => Math.max(share(quota.bytes, quota.max_bytes), share(quota.keys, quota.max_keys));

function quotaRow(quota) {
  const full = fullness(quota);
  return html("tr", { "data-id": quota.prefix },
    html("td", {},
      html("a", { class: "link text", href: link({ view: "keys", prefix: quota.prefix }) }, spell(quota.prefix) || "All keys"), " ",
      full >= nearlyFull && (full < 1 ? tag("warn", "nearly full") : tag("bad", "full"))),
    usage("Size", quota.bytes, quota.max_bytes, size),
    usage("Keys", quota.keys, quota.max_keys, count));
}

const usage = (label, used, most, format) =>
  html("td", { "data-label": label, class: "share" }, format(used),
    html("span", { class: "quiet" }, most ? ` of ${format(most)}` : ", no limit"),
    most > 0 && html("progress", { value: used, max: most, "aria-hidden": true }));

const tokenRow = ({ name, source, unlimited: mayAll, grants, roles = [], expires, shadowed }) =>
  html("tr", {},
    html("td", {}, html("strong", { class: name ? "text" : "quiet" }, name || "unnamed"), " ", shadowed && tag("warn", "overridden by the config")),
    html("td", { "data-label": "Access" },
      mayAll ? "Unlimited" : grants.length + roles.length === 0 ? "None" : grants.map(grantLine),
      roles.length > 0 && html("small", {}, `Roles: ${roles.join(", ")}`)),
    html("td", { "data-label": "Kept in" }, source === "config" ? "This node's config" : "The cluster"),
    html("td", { "data-label": "Expires" }, expires ? expiry(new Date(expires)) : html("span", { class: "quiet" }, "Never")));

const grantLine = ({ prefix, read_only: readOnly }) => html("div", {}, html("code", {}, spell(prefix) || "Everything"), " ", readOnly && tag("", "read-only"));

function expiry(date) {
  const left = (date - Date.now()) / 1000;
  return html("span", { title: moment(date) }, left > 0 ? `In ${duration(left)}` : tag("bad", "expired"));
}

filter.oninput = () => correct(link({ prefix: filter.value || undefined }));
