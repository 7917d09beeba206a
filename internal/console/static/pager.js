// Paging by cursor, and the prefix box that Keys and Locks share.

import { $, say } from "./dom.js";
import { count, sentence } from "./format.js";
import { latest, repeat } from "./time.js";

export const pageSize = 50;

// A Pager remembers where each page began, since the API only pages forwards.
export class Pager {
  #cursors = [];
  #next;

  constructor(element, turned) {
    this.element = element;
    const onClick = (selector, move) => {
      $(selector, element).onclick = ({ target }) => {
        if (target.ariaDisabled === "true") return;
        move();
        this.offer(undefined, ""); // Where the new page ends is not known yet.
        turned();
      };
    };
    onClick(".previous", () => this.#cursors.pop());
    onClick(".next", () => this.#cursors.push(this.#next));
  }

  get cursor() {
    return this.#cursors.at(-1);
  }

  get number() {
    return this.#cursors.length + 1;
  }

  rewind() {
    this.#cursors = [];
    this.offer(undefined, "");
  }

  // The buttons are never truly disabled, which would drop the keyboard's focus.
  offer(next, caption) {
    this.#next = next;
    $(".previous", this.element).ariaDisabled = this.#cursors.length === 0;
    $(".next", this.element).ariaDisabled = next === undefined;
    say($("span", this.element), caption);
  }
}

// A Listing keeps one page of names up to date. For each prefix and page it calls
// follow(params, signal), which returns the step to repeat.
export class Listing {
  #nextRun = latest();
  #shown;

  constructor(view, periodMs, follow) {
    Object.assign(this, { view, periodMs, follow });
    this.pager = new Pager($(".pager", view), () => this.refresh());
    $(".prefix input", view).oninput = () => {
      this.pager.rewind();
      this.refresh();
    };
  }

  // The token's own prefix is fixed before what is typed: a wider list is refused.
  get prefix() {
    return $(".prefix code", this.view).textContent + $(".prefix input", this.view).value;
  }

  show(access, signal) {
    say($(".prefix code", this.view), access.prefix);
    this.#shown = signal;
    this.refresh();
  }

  refresh() {
    const signal = this.#nextRun(this.#shown);
    const step = this.follow({ prefix: this.prefix, after: this.pager.cursor, limit: pageSize }, signal);
    // Why a node cannot serve is told once, above the view.
    const told = ["unreachable", "not_applied"];
    repeat(this.periodMs, signal, step, (error) => {
      this.view.classList.add("stale");
      say($(".notice", this.view), told.includes(error.code) ? "" : sentence(error.message));
    });
  }

  // loaded takes the names on the page, and whether more follow.
  loaded(names, more) {
    this.view.classList.remove("stale");
    say($(".notice", this.view), "");
    $(".empty", this.view).hidden = names.length > 0;
    this.pager.offer(more ? names.at(-1) : undefined, `Page ${this.pager.number} · ${count(names.length)} shown`);
  }
}
