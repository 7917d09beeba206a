// The Keys view. The table is always a page as the node listed it. A watch only
// says when to list again, so changes that it skips can never leave a row wrong.

import { json } from "./api.js";
import { nextChanges } from "./changes.js";
import { $, html, render, say } from "./dom.js";
import { createKey, editKey } from "./editor.js";
import { duration, size, timeOfDay } from "./format.js";
import { Listing } from "./pager.js";

const periodMs = 400;
const countdownMs = 1000;
const idleMs = 10_000;
const feedLength = 14;

const listing = new Listing($("#keys-view"), periodMs, follow);
let feed = { prefix: "", entries: [] };

export const show = (access, signal) => listing.show(access, signal);

function follow(params, signal) {
  if (feed.prefix !== params.prefix) feed = { prefix: params.prefix, entries: [] };
  showChanges([], true);
  let listedAt, resume;
  return async () => {
    const page = await json("v1/kv", { ...params, values: false }, { signal });
    render($("#keys"), page.items.map((item) => keyRow(item, item.revision > listedAt)));
    listing.loaded(page.items.map(({ key }) => key), page.more);
    listedAt = page.revision;

    const after = resume ?? page.revision;
    resume = undefined; // If the watch fails, its history may be gone.
    const next = await nextChanges(params.prefix, after, page.items.some(({ ttl }) => ttl) ? countdownMs : idleMs, signal);
    resume = next.resume;
    showChanges(next.changes, resume !== undefined);
  };
}

function keyRow(item, changed) {
  return html("tr", { "data-id": item.key, class: changed ? "changed" : "" },
    html("td", {}, html("button", { class: "link text", onclick: () => open(item.key) }, item.key)),
    html("td", { class: "number" }, size(item.size)),
    html("td", { class: "number wide quiet" }, item.revision),
    html("td", { class: "number" }, expiry(item)));
}

function expiry({ ttl, ttl_left: left = 0, lock }) {
  if (lock) return html("span", { class: "tag" }, "with its lock");
  if (ttl) return html("span", { class: "tag warn", title: `Set to ${duration(ttl)}` }, `in ${duration(left)}`);
  return html("span", { class: "quiet" }, "–");
}

const open = (key) => editKey(key).catch((error) => say($("#keys-view .notice"), `The key cannot be opened: ${error.message}.`));

function showChanges(changes, complete) {
  const at = timeOfDay(new Date());
  feed.entries = [...changes.toReversed().map((change) => ({ ...change, at })), ...feed.entries].slice(0, feedLength);
  $("#feed-state").className = `state ${complete ? "good" : "warn"}`;
  say($("#feed-state"), complete ? "Live" : "Busy: a sample");
  render($("#changes"), feed.entries.map(({ type, key, at }) =>
    html("li", {}, html("span", { class: `tag ${type === "put" ? "accent" : "bad"}` }, type), html("span", { class: "text" }, key), html("time", { class: "quiet" }, at))));
}

$("#new-key").onclick = () => createKey(listing.prefix);
