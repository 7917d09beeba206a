// The dialog that creates, edits and deletes a key. Every write names the revision
// that the user has seen, so none overwrites a change made meanwhile.

import { readKey, Write } from "./api.js";
import { announce, ask, Dialog } from "./dialog.js";
import { diff } from "./diff.js";
import { say } from "./dom.js";
import { isText, spell, unspell } from "./names.js";
import { mayWrite, session } from "./session.js";
import { repeat } from "./time.js";
import { formatTTL, lifetime, parseTTL, tieOf, ttlOf } from "./ttl.js";
import { bytesOf, sameBytes } from "./value.js";
import { fix, ValueBox } from "./valuebox.js";
import { Versions } from "./versions.js";

const periodMs = 1000;

// A draft is what a key is to hold: { key, bytes, ttl }.
const draftOf = (key, item) => ({ key, bytes: bytesOf(item ?? {}), ttl: ttlOf(item) });
const sameDraft = (a, b) => a.key === b.key && a.ttl === b.ttl && sameBytes(a.bytes, b.bytes);
const isConflict = (error) => error.code === "condition_failed";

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
    this.$("#key").value = spell(key ?? prefix);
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
    repeat(periodMs, this.signal, () => this.#refreshFacts(), () => {}); // The page tells of an outage.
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
    // A doubt is not settled by typing, as any other error may be.
    form.oninput = () => this.#doubts.length || say(this.$(".error"), "");
    // A conflict is about one name.
    this.$("#key").oninput = () => this.#rebase(this.#seen);
  }

  get #name() {
    return this.#key ?? unspell(this.$("#key").value);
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

  get #edited() {
    try {
      return !sameDraft(this.#draft, this.#clean);
    } catch {
      return true; // Only an edit can fail to parse.
    }
  }

  // unsaved is set while closing would lose an edit, or the outcome of a write.
  get unsaved() {
    return !this.#finished && (this.busy || this.#doubts.length > 0 || this.#edited);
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
    this.#showFacts(this.#base);
  }

  // Only the node knows the time left: others renew a key, and an outage stops its clock.
  async #refreshFacts() {
    const base = this.#base;
    if (!session.serving || this.busy || (!base && this.#key === undefined)) return;
    const now = await readKey(this.#name, this.signal, { values: false });
    if (base === this.#base && !this.busy && !this.#finished) this.#showFacts(now);
  }

  // now is the key's present item, which may be newer than the one in the fields.
  #showFacts(now) {
    const base = this.#base;
    say(this.$("#editor-facts"), [
      base ? `Revision ${base.revision}` : this.#key !== undefined && !now && "It does not exist now",
      now?.revision !== base?.revision && (now ? `written since, at revision ${now.revision}` : "it has expired or been deleted since"),
      !isText(this.#name) && "its name is not text",
      now?.ttl && `expires in ${formatTTL(1000 * Math.ceil(now.ttl_left)) || "a moment"}`,
      tieOf(now) && `ends with its ${tieOf(now)}, also after a save`,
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
    if (theirs) this.#showConflict(theirs, undefined);
    else this.#finish(`${spell(key)} has already been deleted.`);
  }

  async #restore(chosen) {
    const now = await readKey(this.#name);
    // Only an item tells of its TTL and its tie, and a change in the history is none.
    const version = chosen.type ? await readKey(this.#name, undefined, { revision: chosen.revision }) : chosen;
    if (tieOf(version) && !tieOf(now)) throw new Error(`this version was tied to a ${tieOf(version)}, and would now never end, so it is left alone; only a holder can put it back`);
    const life = tieOf(now) ? `The key still ends with its ${tieOf(now)}.`
      : version.ttl ? `It expires after ${lifetime(version)}, counted from now.`
      : now?.ttl ? `It never expires, while the key now has a time to live of ${lifetime(now)}.` : "";
    const consequence = `Revision ${version.revision} is saved as a new version${this.#edited ? ", in place of your unsaved edit" : ""}. ${life}`;
    const figure = diff(now && bytesOf(now), bytesOf(version));
    if (!(await ask({ question: "Restore this version?", subject: spell(this.#name), consequence, figure, verb: "Restore" }))) return;
    this.#value.show(bytesOf(version));
    if (!tieOf(this.#base)) this.$("#ttl").value = formatTTL(ttlOf(version));
    this.#restored = true;
    say(this.$(".progress"), "Restoring…");
    await this.#save();
  }

  // mine is the draft that was refused, or undefined for a delete.
  #showConflict(theirs, mine) {
    const base = this.#base;
    const now = draftOf(this.#name, theirs);
    // To write it again would make it outlive its holder.
    const ended = !theirs && tieOf(base);
    const edited = Boolean(mine) || this.#edited;
    this.$("#keep-mine").hidden = this.$("#keeping").hidden = Boolean(ended) || !edited;
    say(this.$("#take-theirs"), edited ? "Discard my edit" : "Open their version");
    const what = ended ? `was tied to a ${ended}, and has ended` : !theirs ? "was deleted meanwhile" : base ? "was changed meanwhile" : "exists already";
    say(this.$("#conflict-title"), `Nothing was ${mine ? "written" : "deleted"}: this key ${what}.`);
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
  }

  // keepEdit keeps what the user changed, and takes the rest from their version.
  #keepEdit(theirs) {
    const [mine, now] = [this.#draft, draftOf(this.#name, theirs)];
    if (theirs && this.#base) {
      if (!this.#restored && sameBytes(mine.bytes, this.#clean.bytes)) this.#value.show(now.bytes);
      if (!this.#restored && mine.ttl === this.#clean.ttl) this.$("#ttl").value = formatTTL(now.ttl);
    }
    this.#clean = now;
    this.#rebase(theirs);
  }
}
