// Dialogs. Each is made anew from a template and removed when it ends, so an answer
// that comes late can reach no dialog but the one that asked for it.

import { isFinal } from "./api.js";
import { $, say } from "./dom.js";
import { complain } from "./notice.js";
import { latest, pause } from "./time.js";

const outcomeMs = 6000;

export class Dialog {
  #life = new AbortController();
  #busy = false;

  constructor(template) {
    this.element = $(`#${template}-template`).content.firstElementChild.cloneNode(true);
    // Left to itself, a browser closes a dialog at the second Esc whatever the page says.
    const dismiss = (event) => {
      event.preventDefault();
      if (!event.repeat) this.dismiss();
    };
    this.element.addEventListener("keydown", (event) => event.key === "Escape" && dismiss(event));
    this.element.oncancel = dismiss;
    this.element.onclose = () => this.signal.aborted || this.element.showModal();
    this.$(".dismiss").onclick = dismiss;
    this.ended = new Promise((resolve) => this.signal.addEventListener("abort", () => resolve(this.signal.reason)));
  }

  // signal aborts when the dialog ends.
  get signal() {
    return this.#life.signal;
  }

  get busy() {
    return this.#busy;
  }

  $(selector) {
    return $(selector, this.element);
  }

  show() {
    document.body.append(this.element);
    this.element.showModal();
  }

  // dismiss is the user's wish to leave. A dialog stays until it has its answer.
  dismiss() {
    if (!this.#busy) this.end(false);
  }

  end(result) {
    this.#life.abort(result);
    this.element.close();
    this.element.remove();
  }

  // handler makes an event run an action, during which the dialog takes no input and
  // shows the label. If the action fails, the dialog shows why and stays as it was.
  handler(label, action) {
    return async (event) => {
      event.preventDefault();
      if (this.#busy) return;
      const fields = [...this.element.querySelectorAll("input:read-write, textarea:read-write")];
      say(this.$(".error"), "");
      this.#setBusy(true, label, fields);
      try {
        await action();
      } catch (error) {
        complain(this.$(".error"), error);
        this.$(".error").scrollIntoView({ block: "nearest" });
      } finally {
        this.#setBusy(false, "", fields);
      }
    };
  }

  #setBusy(busy, label, fields) {
    this.#busy = this.element.ariaBusy = busy;
    say(this.$(".progress"), label);
    // A disabled control would drop the keyboard's focus.
    for (const field of fields) field.readOnly = busy || field.classList.contains("fixed");
    for (const control of this.element.querySelectorAll("button, select")) control.ariaDisabled = busy;
  }
}

// ask puts a question, and resolves to whether the user agreed and act, if given, then
// succeeded. Until it has, the question stays, so trying again repeats the very same act.
export function ask({ question, subject, consequence, figure, verb, refusal = "Cancel", act }) {
  const dialog = new Dialog("question");
  say(dialog.$("#question"), question);
  say(dialog.$("#subject"), subject);
  say(dialog.$("#consequence"), consequence);
  say(dialog.$("#agree"), verb);
  say(dialog.$(".dismiss"), refusal);
  if (figure) dialog.$("#consequence").after(figure);
  dialog.$("form").onsubmit = dialog.handler("Waiting for the node…", async () => {
    await act?.().catch((error) => {
      say(dialog.$("#agree"), "Try again");
      say(dialog.$(".dismiss"), "Close");
      dialog.$("#agree").hidden = isFinal(error);
      if (isFinal(error)) dialog.$(".dismiss").focus();
      throw error;
    });
    dialog.end(true);
  });
  dialog.show();
  return dialog.ended;
}

const nextOutcome = latest();

// announce tells for a few seconds how something ended that has no dialog to say so.
export async function announce(outcome) {
  const signal = nextOutcome();
  say($("#outcome"), outcome);
  await pause(outcomeMs, signal);
  if (!signal.aborted) say($("#outcome"), "");
}
