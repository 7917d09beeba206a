// What Keys and Locks share: a prefix, a pager, and one page of names kept up to date.
// It asks again and again, and holds no connection open: a browser has only six for all its tabs.

import { $, html, render, say, tag } from "./dom.js";
import { count, sentence } from "./format.js";
import { spell } from "./names.js";
import { Pager } from "./pager.js";
import { correct, go, link } from "./place.js";
import { mayRead, session } from "./session.js";
import { repeat } from "./time.js";

const pageSize = 50;
const periodMs = 500;
// These are told once, above the view.
const told = ["unreachable", "not_applied", "unauthorized"];

export const prefixOf = (place) => place.prefix ?? (mayRead("") ? "" : session.access.grants[0].prefix);

export const prefixLink = (prefix) => link({ prefix, after: [], key: undefined, create: false });

export class Listing {
  #view;
  #pager;
  // wanted is the URL of the page to show, and shown that of the rows in the table.
  #wanted;
  #shown;

  constructor(view) {
    this.#view = view;
    this.#pager = new Pager($(".pager", view), (after) => go(link({ after })));
    $(".prefix input", view).oninput = ({ target }) => correct(prefixLink(target.value));
  }

  // follow keeps a place's page up to date. load(params) returns its rows, the last name
  // on it, and whether more follow.
  follow(place, signal, load) {
    const prefix = prefixOf(place);
    const page = link({ key: undefined, create: false });
    if (page !== this.#wanted) {
      this.#pager.offer(place.after, undefined, ""); // Where the new page ends is not known yet.
      scrollTo(0, 0);
    }
    this.#wanted = page;
    if ($(".prefix input", this.#view).value !== prefix) $(".prefix input", this.#view).value = prefix;
    this.#showGrants(prefix);
    $(".listed", this.#view).hidden = !mayRead(prefix);
    say($(".notice", this.#view), mayRead(prefix) ? "" : "Your token does not reach this prefix. Choose one of its own.");
    if (!mayRead(prefix)) return;

    repeat(periodMs, signal, async () => {
      // A node that cannot serve takes seconds to say so, on a connection that others need.
      if (!session.serving) return this.#fail("");
      const listed = await load({ prefix, after: place.after.at(-1), limit: pageSize });
      if (!signal.aborted) this.#show(place.after, listed);
    }, (error) => this.#fail(told.includes(error.code) ? "" : sentence(error.message)));
  }

  #showGrants(current) {
    const { grants } = session.access;
    render($(".grants", this.#view), grants.length === 1 && mayRead(current) ? [] : grants.map(({ prefix, read_only: readOnly }) =>
      html("a", { href: prefixLink(prefix), "aria-current": current.startsWith(prefix) }, html("code", {}, spell(prefix) || "Everything"), readOnly && tag("", "read-only"))));
  }

  #show(trail, { rows, shown, last, more }) {
    if (shown === 0 && trail.length > 0) return correct(link({ after: trail.slice(0, -1) }));
    this.#shown = this.#wanted;
    this.#view.classList.remove("stale");
    say($(".notice", this.#view), "");
    render($("tbody", this.#view), rows);
    $(".empty", this.#view).hidden = shown > 0;
    this.#pager.offer(trail, more ? last : undefined, `${count(shown)} shown`);
  }

  #fail(message) {
    if (this.#shown !== this.#wanted) {
      render($("tbody", this.#view), []);
      $(".empty", this.#view).hidden = true;
    }
    this.#view.classList.add("stale");
    say($(".notice", this.#view), message);
  }
}
