// The Locks view: a row for each holder.

import { json, Problem, Write } from "./api.js";
import { announce, ask } from "./dialog.js";
import { $, html, tag } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { Listing } from "./listing.js";
import { spell } from "./names.js";
import { mayWrite } from "./session.js";

const fewShown = 5;

const listing = new Listing($("#locks-view"));
// unfolded names the locks that show all of their holders.
const unfolded = new Set();

export function show(place, signal) {
  listing.follow(place, signal, async (params) => {
    const { items, more } = await json("v1/locks", params, { signal });
    return { rows: items.flatMap(lockRows), shown: items.length, last: items.at(-1)?.name, more };
  });
}

const holdersOf = (lock) => lock.holders ?? [lock.holder];
const owner = (label) => (label ? html("span", { class: "text" }, label) : html("span", { class: "quiet" }, "unnamed"));

function lockRows(lock) {
  const holders = holdersOf(lock);
  const shown = unfolded.has(lock.name) ? holders : holders.slice(0, fewShown);
  const [first, ...others] = shown.map((holder) => holderCells(lock, holder));
  const toggle = () => unfolded.delete(lock.name) || unfolded.add(lock.name);
  return [
    html("tr", { "data-id": lock.name },
      html("td", { rowspan: shown.length },
        html("strong", { class: "text" }, spell(lock.name)), " ", kindOf(lock),
        holders.length > fewShown && html("button", { class: "link unfold", onclick: toggle }, shown === holders ? "Show fewer" : `Show all ${count(holders.length)} holders`)),
      html("td", { rowspan: shown.length, "data-label": "Queue" }, queue(lock.waiters)),
      first),
    ...others.map((cells, i) => html("tr", { "data-id": `${lock.name}\0${shown[i + 1].token}`, class: "further" }, cells)),
  ];
}

function kindOf(lock) {
  const held = count(holdersOf(lock).length);
  if (lock.limit > 1) return tag("accent", `${held} of ${count(lock.limit)}`);
  return lock.mode === "shared" && tag("accent", `shared by ${held}`);
}

const queue = (waiters) => [
  waiters.length === 0 && html("span", { class: "quiet" }, "empty"),
  html("ol", { class: "queue" }, waiters.slice(0, fewShown).map((waiter) => html("li", {}, owner(waiter.owner)))),
  waiters.length > fewShown && html("small", {}, `and ${count(waiters.length - fewShown)} more`),
];

function holderCells(lock, holder) {
  const left = holder.ttl_left ?? 0;
  return [
    html("td", { "data-label": "Holder" }, owner(holder.owner)),
    html("td", { "data-label": "Token", class: "quiet" }, holder.token),
    html("td", { "data-label": "Time left", class: "time-left" },
      `${duration(left)} of ${duration(holder.ttl)}`,
      html("progress", { value: left, max: holder.ttl, "aria-hidden": true })),
    html("td", { class: "number" }, mayWrite(lock.name) &&
      html("button", { class: "danger", "aria-label": `Release ${lock.name} from token ${holder.token}`, onclick: () => release(lock, holder) }, "Release")),
  ];
}

function afterRelease(lock) {
  const others = holdersOf(lock).length - 1;
  if (others > 0) return `The lock stays with ${plural(others, "other holder")}.`;
  return lock.waiters.length > 0 ? "The first waiter gets the lock at once." : "Nobody is waiting for the lock.";
}

// The question has one Write, for one token. However often it is tried, a later holder keeps the lock.
async function release(lock, { owner: label, token }) {
  const write = new Write("DELETE", "locks", lock.name, { token });
  const holder = `${label || "unnamed"} with token ${token}`;
  const act = async () => {
    // A node forgets a write's outcome after some minutes.
    const outcome = write.inDoubt ? "this attempt released nothing" : "nothing was released";
    await write.send().catch((error) => {
      throw error.code === "lock_lost" ? new Problem({ code: error.code, detail: `${outcome}: token ${token} no longer holds the lock` }) : error;
    });
  };
  const released = await ask({
    question: "Release this lock?",
    subject: spell(lock.name),
    consequence: `Its holder, ${holder}, learns of this only when it next renews or writes under the lock. ${afterRelease(lock)}`,
    verb: "Release",
    act,
  });
  if (released) announce(`${spell(lock.name)} was released from ${holder}.`);
}
