// The dialog that creates, edits and deletes a key. Every write names the revision
// that the user has seen, so none overwrites a change made meanwhile.

import { readKey, Write } from "./api.js";
import { announce, ask, Dialog } from "./dialog.js";
import { diff } from "./diff.js";
import { say } from "./dom.js";
import { isText, spell } from "./names.js";
import { mayWrite } from "./session.js";
import { repeat } from "./time.js";
import { formatTTL, parseTTL, tieOf, ttlOf } from "./ttl.js";
import { bytesOf, sameBytes } from "./value.js";
import { fix, ValueBox } from "./valuebox.js";
import { Versions } from "./versions.js";

// A draft is what a key is to hold: { key, bytes, ttl }.
const draftOf = (key, item) => ({ key, bytes: bytesOf(item ?? {}), ttl: ttlOf(item) });
const sameDraft = (a, b) => a.key === b.key && a.ttl === b.ttl && sameBytes(a.bytes, b.bytes);
const isConflict = (error) => error.code === "condition_failed";
const lifetime = (item) => (tieOf(item) ? `the life of its ${tieOf(item)}` : formatTTL(ttlOf(item)) || "none");

export class Editor extends Dialog {
  // key is undefined in the dialog for a new key, whose name can change.
  #key;
  // seen is the item that a write to its key must still find. Any other must find none.
  #seen;
  // clean is the draft that the user has not touched.
  #clean;
  // saves has the drafts that were sent, each with its Write.
  #saves = [];
  // restored is set once the user has chosen a version, which is an edit even if it is the one opened.
  #restored = false;
  #value;
  #writable;
  #leave;
  #finished = false;

  // With key, it edits that key, whose item is undefined if it is absent. With prefix, it
  // makes a new one. It calls leave when it is finished, and is ended by its owner.
  constructor({ key, item, prefix }, leave) {
    super("editor");
    this.#key = key;
    this.#leave = leave;
    this.#writable = key === undefined || mayWrite(key);
    this.#value = new ValueBox(this, this.#writable, () => spell(this.#name).split("/").at(-1));
    this.element.classList.toggle("read-only", !this.#writable);
    this.$("#key").value = key === undefined ? prefix : spell(key);
    fix(this.$("#key"), key !== undefined);
    this.#fill(item);
    this.#listen();
    if (key !== undefined) {
      const restore = (version) => this.handler("", () => this.#restore(version));
      new Versions(this, key, this.#writable ? restore : undefined);
      this.$("#history").open = !item;
    }
    this.show();
    this.$(key === undefined ? "#key" : "#value").focus();
    repeat(250, this.signal, () => this.#showFacts());
  }

  #listen() {
    const form = this.$("form");
    form.onsubmit = this.handler("Saving…", () => this.#writable && this.#save());
    form.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      if (event.ctrlKey || event.metaKey) form.requestSubmit();
      else if (event.target.id === "key") this.$("#value").focus();
      else return;
      event.preventDefault();
    };
    this.$("#delete").onclick = this.handler("", () => this.#delete());
    // A conflict is about one name.
    this.$("#key").oninput = () => {
      say(this.$(".error"), "");
      this.#rebase(this.#seen);
    };
  }

  get #name() {
    return this.#key ?? this.$("#key").value;
  }

  get #base() {
    return this.#seen?.key === this.#name ? this.#seen : undefined;
  }

  get #draft() {
    return { key: this.#name, bytes: this.#value.bytes, ttl: parseTTL(this.$("#ttl").value) };
  }

  get #doubts() {
    return this.#saves.filter(({ write }) => write.inDoubt);
  }

  // unsaved is set while closing would lose an edit, or the outcome of a write.
  get unsaved() {
    if (this.#finished) return false;
    try {
      return this.busy || this.#doubts.length > 0 || !sameDraft(this.#draft, this.#clean);
    } catch {
      return true; // Only an edit can fail to parse.
    }
  }

  async dismiss() {
    if (this.busy || this.#finished) return;
    const consequence = this.#doubts.length ? "A save had no answer, and may or may not have taken effect. Save again to find out." : "It has not been saved.";
    const question = { question: "Discard your edit?", subject: spell(this.#name), consequence, verb: "Discard", refusal: "Keep editing" };
    if (!this.unsaved || (await ask(question))) this.#finish();
  }

  #finish(outcome) {
    this.#finished = this.element.inert = true;
    if (outcome) announce(outcome);
    this.#leave();
  }

  #fill(item) {
    this.#clean = draftOf(this.#name, item);
    this.#restored = false;
    this.#value.show(this.#clean.bytes);
    this.$("#ttl").value = formatTTL(this.#clean.ttl);
    this.#rebase(item);
  }

  // rebase makes item the state that the next write replaces.
  #rebase(item) {
    this.#seen = item;
    if (tieOf(this.#base)) this.$("#ttl").value = "";
    fix(this.$("#ttl"), !this.#writable || Boolean(tieOf(this.#base)));
    this.$("#delete").hidden = !this.#base;
    this.$("#conflict").hidden = true;
    say(this.$("#editor-title"), !this.#writable ? "Key" : this.#base ? "Edit key" : this.#key === undefined ? "New key" : "Absent key");
    this.#showFacts();
  }

  #showFacts() {
    const item = this.#base;
    const left = item?.ttl && Math.ceil((item.ttl_left ?? 0) - (Date.now() - item.readAt) / 1000);
    say(this.$("#editor-facts"), [
      item ? `Revision ${item.revision}` : this.#key !== undefined && "It does not exist now",
      !isText(this.#name) && "its name is not text",
      item?.ttl && (left > 0 ? `expires in ${formatTTL(1000 * left)}` : "its time has run out"),
      tieOf(item) && `ends with its ${tieOf(item)}, also after a save`,
    ].filter(Boolean).join(" · "));
  }

  async #save() {
    const [draft, revision] = [this.#draft, this.#base?.revision ?? 0];
    const doubts = this.#doubts;
    const ttl = tieOf(this.#base) ? "keep" : draft.ttl ? `${draft.ttl}ms` : undefined;
    const write = doubts.find((save) => save.revision === revision && sameDraft(save.draft, draft))?.write
      ?? new Write("PUT", "kv", draft.key, { if_revision: revision, ttl }, draft.bytes);
    this.#saves = [...doubts.filter((save) => save.write !== write), { draft, revision, write }];
    const saved = (item) => this.#finish(`Saved ${spell(draft.key)} at revision ${item.revision}.`);
    try {
      saved(await write.send());
    } catch (error) {
      if (!isConflict(error)) throw error;
      const theirs = await readKey(draft.key);
      // No save that named this revision can take effect any more, but one may have.
      this.#saves = doubts.filter((save) => save.draft.key !== draft.key);
      const own = theirs && doubts.some((save) => sameDraft(save.draft, draftOf(draft.key, theirs)));
      if (!own) return this.#showConflict(theirs, draft);
      // The node forgets a write's outcome after some minutes, so this may have been a repeat.
      if (sameDraft(draft, draftOf(draft.key, theirs))) return saved(theirs);
      this.#rebase(theirs);
      await this.#save();
    }
  }

  async #delete() {
    const { key, revision } = this.#base;
    const write = new Write("DELETE", "kv", key, { if_revision: revision });
    let deleted;
    const act = async () => (deleted = await write.send().catch((error) => (isConflict(error) ? undefined : Promise.reject(error))));
    const consequence = "Its value can be restored for as long as the node's history has it.";
    if (!(await ask({ question: "Delete this key?", subject: spell(key), consequence, verb: "Delete", act }))) return;
    if (deleted) return this.#finish(`Deleted ${spell(key)}.`);
    const theirs = await readKey(key);
    if (theirs) this.#showConflict(theirs, this.#draft);
    else this.#finish(`${spell(key)} has already been deleted.`);
  }

  async #restore(version) {
    const now = await readKey(this.#name);
    // Only an item tells of its tie, and a change in the history is none.
    const tie = tieOf(version.type ? await readKey(this.#name, undefined, version.revision) : version);
    if (tie && !tieOf(now)) throw new Error(`this version was tied to a ${tie}, and would now never end, so it is left alone; only a holder can put it back`);
    const edited = !sameBytes(this.#value.bytes, this.#clean.bytes);
    const consequence = `The value of revision ${version.revision} is saved as a new version${edited ? ", in place of your unsaved edit" : ""}.`;
    const figure = diff(bytesOf(now ?? {}), bytesOf(version));
    if (!(await ask({ question: "Restore this version?", subject: spell(this.#name), consequence, figure, verb: "Restore" }))) return;
    this.#value.show(bytesOf(version));
    this.#restored = true;
    say(this.$(".progress"), "Restoring…");
    await this.#save();
  }

  #showConflict(theirs, mine) {
    const base = this.#base;
    const now = draftOf(mine.key, theirs);
    // To write it again would make it outlive its holder.
    const ended = !theirs && tieOf(base);
    this.$("#keep-mine").hidden = Boolean(ended);
    const what = ended ? `was tied to a ${ended}, and has ended` : !theirs ? "was deleted meanwhile" : base ? "was changed meanwhile" : "exists already";
    say(this.$("#conflict-title"), `Nothing was written: this key ${what}.`);
    say(this.$("#their-ttl"), !theirs || lifetime(theirs) === lifetime(base ?? {}) ? ""
      : base ? `Its time to live was changed from ${lifetime(base)} to ${lifetime(theirs)}.` : `Its time to live is ${lifetime(theirs)}.`);
    say(this.$("#their-caption"), !theirs ? "" : base ? `Their change, at revision ${theirs.revision}:` : "Your value would change it so:");
    this.$("#theirs").replaceChildren(!theirs ? "" : base ? diff(bytesOf(base), now.bytes) : diff(now.bytes, mine.bytes));

    const choose = (selector, choice) => {
      this.$(selector).onclick = this.handler("", () => {
        choice();
        this.$("#value").focus();
      });
    };
    choose("#take-theirs", () => this.#fill(theirs));
    choose("#keep-mine", () => this.#keepEdit(theirs));
    this.$("#conflict").hidden = false;
    this.$("#conflict").scrollIntoView({ block: "nearest" });
    this.shield();
  }

  // keepEdit keeps what the user changed, and takes the rest from their version.
  #keepEdit(theirs) {
    const [mine, now] = [this.#draft, draftOf(this.#name, theirs)];
    if (theirs && this.#base) {
      if (!this.#restored && sameBytes(mine.bytes, this.#clean.bytes)) this.#value.show(now.bytes);
      if (mine.ttl === this.#clean.ttl) this.$("#ttl").value = formatTTL(now.ttl);
    }
    this.#clean = now;
    this.#rebase(theirs);
  }
}
