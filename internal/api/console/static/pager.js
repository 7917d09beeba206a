// The buttons that turn pages. The API only pages forwards, so a place in a list is a
// trail: the cursor at which each page after the first began.

import { $, say } from "./dom.js";

export class Pager {
  // turn is called with the trail of the page to show.
  constructor(element, turn) {
    Object.assign(this, { element, turn });
  }

  // offer takes this page's trail, and the next page's cursor if there is one.
  offer(trail, next, caption) {
    this.#arm(".previous", trail.length > 0 && trail.slice(0, -1));
    this.#arm(".next", next !== undefined && [...trail, next]);
    say($("span", this.element), [`Page ${trail.length + 1}`, caption].filter(Boolean).join(" · "));
  }

  // The buttons are never truly disabled, which would drop the keyboard's focus.
  #arm(selector, trail) {
    const button = $(selector, this.element);
    button.ariaDisabled = !trail;
    button.onclick = () => trail && this.turn(trail);
  }
}
