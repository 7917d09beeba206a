// The Locks view.

import { json, write } from "./api.js";
import { $, confirmed, html, render, say } from "./dom.js";
import { count, duration } from "./format.js";
import { Listing } from "./pager.js";

const periodMs = 500;
const waitersShown = 5;

const listing = new Listing($("#locks-view"), periodMs, (params, signal) => async () => {
  const page = await json("v1/locks", params, { signal });
  render($("#locks"), page.items.map(lockRow));
  listing.loaded(page.items.map(({ name }) => name), page.more);
});

export function show(access, signal) {
  say($("#release-error"), "");
  listing.show(access, signal);
}

const owner = (label) => (label ? html("span", { class: "text" }, label) : html("span", { class: "quiet" }, "unnamed"));

function lockRow({ name, holder, waiters }) {
  const left = holder.ttl_left ?? 0;
  return html("tr", { "data-id": name },
    html("td", {}, html("strong", { class: "text" }, name)),
    html("td", { "data-label": "Holder" }, owner(holder.owner)),
    html("td", { "data-label": "Token", class: "quiet" }, holder.token),
    html("td", { "data-label": "Time left", class: "time-left" },
      `${duration(left)} of ${duration(holder.ttl)}`,
      html("progress", { value: left, max: holder.ttl, "aria-hidden": true })),
    html("td", { "data-label": "Queue" },
      waiters.length === 0 && html("span", { class: "quiet" }, "empty"),
      html("ol", { class: "queue" }, waiters.slice(0, waitersShown).map((waiter) => html("li", {}, owner(waiter.owner)))),
      waiters.length > waitersShown && html("small", {}, `and ${count(waiters.length - waitersShown)} more`)),
    html("td", { class: "number" }, html("button", { class: "danger writes", "aria-label": `Release ${name}`, onclick: () => release(name, holder) }, "Release")));
}

// The token is that of the holder in the question, so a later one keeps the lock.
async function release(name, { owner, token }) {
  say($("#release-error"), "");
  const consequence = `Its holder, ${owner || "unnamed"} with token ${token}, learns of this only when it next renews or writes under the lock. The first waiter gets the lock at once.`;
  if (!(await confirmed({ question: "Release this lock?", subject: name, consequence, verb: "Release" }))) return;
  await write("DELETE", "locks", name, { token }).catch((error) =>
    say($("#release-error"), error.code === "lock_lost" ? `Nothing was released: token ${token} no longer holds the lock.` : `The release failed: ${error.message}.`));
}
