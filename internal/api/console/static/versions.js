// The part of the editor that lists a key's history.

import { json, readKey } from "./api.js";
import { diff } from "./diff.js";
import { html, say, tag } from "./dom.js";
import { moment, sentence } from "./format.js";
import { lifetime } from "./ttl.js";
import { bytesOf } from "./value.js";

const pageSize = 10;

// kindTag says what an update did to a key.
export function kindTag(update, change) {
  if (change.type === "put") return tag("accent", change.previous ? "changed" : "created");
  return update.expired ? tag("warn", "expired") : tag("bad", "deleted");
}

export const timeOf = ({ time }) => html("time", { class: "quiet", datetime: time }, time && moment(new Date(time)));

const lifeChange = (before, after) =>
  lifetime(before) !== lifetime(after) &&
  html("p", { class: "life" }, before ? `The time to live changed from ${lifetime(before)} to ${lifetime(after)}.` : `The time to live is ${lifetime(after)}.`);

export class Versions {
  #dialog;
  #key;
  #restore;
  // before is the revision at which the next page begins.
  #before;
  // earliest is the item that the oldest change so far replaced, and so the one that the next made.
  #earliest;
  #loading = false;

  // restore(item), if given, makes an item's value the key's own again.
  constructor(dialog, key, restore) {
    this.#dialog = dialog;
    this.#key = key;
    this.#restore = restore;
    const fold = dialog.$("#history");
    fold.hidden = false;
    fold.ontoggle = () => fold.open && this.#load(undefined);
    dialog.$("#older").onclick = () => this.#load(this.#before);
  }

  async #load(before) {
    if (this.#loading) return;
    this.#loading = true;
    const [note, list, signal] = [this.#dialog.$("#history-note"), this.#dialog.$("#versions"), this.#dialog.signal];
    say(note, "Loading…");
    try {
      const { items, more } = await json("v1/history", { key: this.#key, before, limit: pageSize }, { signal });
      // A change has only a value. The item that it made, with its TTL, is what the next one replaced.
      const newest = before ? this.#earliest : await readKey(this.#key, signal);
      const made = [newest, ...items.map(({ changes }) => changes[0].previous)];
      const earliest = (this.#earliest = items.length ? made.at(-1) : undefined);
      if (!before) list.replaceChildren();
      list.append(...items.map((update, i) => this.#updateRow(update, made[i]?.revision === update.revision ? made[i] : undefined)));
      if (!more && earliest) list.append(html("li", {}, html("div", { class: "toolbar" }, html("span", {}, `Before that: revision ${earliest.revision}`), this.#restoreButton(earliest))));
      this.#before = items.at(-1)?.revision;
      this.#dialog.$("#older").hidden = !more;
      say(note, more ? "" : items.length ? "The node's history has nothing older." : "The node's history has no change to this key.");
      if (!before) this.#dialog.$("#history").scrollIntoView({ block: "start" });
    } catch (error) {
      say(note, sentence(`the history cannot be read: ${error.message}`));
    }
    this.#loading = false;
  }

  #updateRow(update, item) {
    const [change] = update.changes;
    return html("li", { "data-id": update.revision },
      html("div", { class: "toolbar" },
        html("span", { class: "facts" },
          kindTag(update, change),
          timeOf(update),
          update.by && html("span", {}, "by ", html("strong", { class: "text" }, update.by)),
          html("span", { class: "quiet" }, `revision ${update.revision}`)),
        change.type === "put" && this.#restoreButton(item ?? { ...change, revision: update.revision })),
      item && lifeChange(change.previous, item),
      diff(change.previous && bytesOf(change.previous), change.type === "put" ? bytesOf(change) : undefined));
  }

  #restoreButton(item) {
    return this.#restore && html("button", { type: "button", onclick: this.#restore(item) }, "Restore this version");
  }
}
