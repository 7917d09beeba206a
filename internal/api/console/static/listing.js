// What Keys and Locks share: a prefix, a pager, and one page of names kept up to date.
// It asks again and again, and holds no connection open: a browser has only six for all its tabs.

import { $, html, render, say, tag } from "./dom.js";
import { count } from "./format.js";
import { spell, unspell } from "./names.js";
import { complaint } from "./notice.js";
import { Pager } from "./pager.js";
import { correct, go, here, link, scrolled } from "./place.js";
import { mayRead, session } from "./session.js";
import { repeat } from "./time.js";

const pageSize = 50;
const periodMs = 500;

export const prefixOf = (place) => place.prefix ?? (mayRead("") ? "" : session.access.grants[0].prefix);

export const prefixLink = (prefix) => link({ prefix, after: [] });

export class Listing {
  #view;
  #pager;
  // wanted is the URL of the page to show, and shown that of the rows in the table.
  #wanted;
  #shown;

  constructor(view) {
    this.#view = view;
    this.#pager = new Pager($(".pager", view), (after) => go(link({ after })));
    $(".prefix input", view).oninput = ({ target }) => correct(prefixLink(unspell(target.value)));
  }

  // follow keeps a place's page up to date. load(params) returns its rows, the last name
  // on it, and whether more follow.
  follow(place, signal, load) {
    const prefix = prefixOf(place);
    const page = link({});
    const top = scrolled() ?? (page === this.#wanted ? scrollY : 0);
    scrollTo(0, top);
    if (page !== this.#wanted) this.#pager.offer(place.after, undefined, ""); // Where the new page ends is not known yet.
    this.#wanted = page;
    const field = $(".prefix input", this.#view);
    if (unspell(field.value) !== prefix) field.value = spell(prefix);
    this.#showGrants(prefix);
    $(".listed", this.#view).hidden = !mayRead(prefix);
    say($(".notice", this.#view), mayRead(prefix) ? "" : "Your token does not reach this prefix. Choose one of its own.");
    if (!mayRead(prefix)) return;

    repeat(periodMs, signal, async () => {
      // A node that cannot serve takes seconds to say so, on a connection that others need.
      if (!session.serving) return this.#fail("");
      const listed = await load({ prefix, after: place.after.at(-1), limit: pageSize });
      if (!signal.aborted) this.#show(place.after, listed, top);
    }, (error) => this.#fail(complaint(error)));
  }

  #showGrants(current) {
    const { grants } = session.access;
    render($(".grants", this.#view), grants.length === 1 && mayRead(current) ? [] : grants.map(({ prefix, read_only: readOnly }) =>
      html("a", { href: prefixLink(prefix), "aria-current": current.startsWith(prefix) }, html("code", {}, spell(prefix) || "Everything"), readOnly && tag("", "read-only"))));
  }

  #show(trail, { rows, shown, last, more }, top) {
    if (shown === 0 && trail.length > 0) return correct(link({ ...here(), after: trail.slice(0, -1) }));
    this.#view.classList.remove("stale");
    say($(".notice", this.#view), "");
    render($("tbody", this.#view), rows);
    $(".empty", this.#view).hidden = shown > 0;
    this.#pager.offer(trail, more ? last : undefined, `${count(shown)} shown`);
    if (top > 0 && this.#shown !== this.#wanted) scrollTo(0, top);
    this.#shown = this.#wanted;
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
