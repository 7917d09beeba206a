// The latest changes under a prefix. They come from the node's history, so it makes no
// difference whether the page was looking when they happened.

import { json } from "./api.js";
import { $, html, render, say } from "./dom.js";
import { keyOf, spell } from "./names.js";
import { session } from "./session.js";
import { repeat, rest } from "./time.js";
import { kindTag, timeOf } from "./versions.js";

const feedLength = 14;
const periodMs = 500;

let shownPrefix;

function showState(tone, label) {
  $("#feed-state").className = `state ${tone}`;
  say($("#feed-state"), label);
}

// followChanges asks only if revision(), the store's latest, has moved. It calls changed
// with the keys that are new to the list, and open with a key that the user picks.
export function followChanges(prefix, signal, { revision, changed, open }) {
  if (prefix !== shownPrefix) render($("#changes"), []);
  shownPrefix = prefix;
  showState("", "");
  let asOf, newest;
  repeat(periodMs, signal, async () => {
    const [latest, began] = [revision(), performance.now()];
    if (!session.serving || (latest === asOf && newest !== undefined)) return;
    const { items } = await json("v1/history", { prefix, limit: feedLength, values: false }, { signal });
    const entries = items.flatMap((update) => update.changes.slice(0, feedLength).map((change) => ({ update, change, key: keyOf(change) }))).slice(0, feedLength);
    render($("#changes"), entries.map(({ update, change, key }) =>
      html("li", { "data-id": `${update.revision} ${key}` },
        kindTag(update, change),
        html("button", { class: "link text", title: spell(key), onclick: () => open(key) }, spell(key)),
        timeOf(update))));
    changed(entries.filter(({ update }) => update.revision > newest).map(({ key }) => key));
    [asOf, newest] = [latest, items[0]?.revision ?? 0];
    showState("good", "Live");
    await rest(began, signal); // An update may have very many keys.
  }, () => {
    newest = undefined;
    showState("warn", "Out of date");
  });
}
