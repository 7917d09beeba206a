// The part of the editor that holds a value: its text box, its notation, and files.

import { say } from "./dom.js";
import { size } from "./format.js";
import { beginning, maxValueBytes, notate } from "./value.js";

// A text box with more than this makes typing slow.
const maxEditableBytes = 64 << 10;
const previewBytes = 2 << 10;

// fix keeps a field from being edited, even once its dialog is no longer busy.
export function fix(field, fixed) {
  field.readOnly = field.classList.toggle("fixed", fixed);
}

export class ValueBox {
  #dialog;
  #writable;
  #read;

  constructor(dialog, writable, fileName) {
    this.#dialog = dialog;
    this.#writable = writable;
    const notation = dialog.$("#notation");
    const convert = dialog.handler("", () => this.show(this.bytes, notation.value));
    notation.onchange = (event) => convert(event).then(() => (notation.value = this.notation));
    dialog.$("#load").onclick = dialog.handler("", () => dialog.$("#file").click());
    dialog.$("#file").onchange = dialog.handler("Reading the file…", () => this.#load());
    dialog.$("#download").onclick = dialog.handler("", () => this.#download(fileName()));
  }

  // bytes is the value as it now stands. It throws if that is not valid hex.
  get bytes() {
    return this.#read();
  }

  show(bytes, wanted) {
    const box = this.#dialog.$("#value");
    const large = bytes.length > maxEditableBytes;
    const { notation, source, traits, parse } = notate(large ? beginning(bytes, previewBytes) : bytes, wanted);
    this.notation = this.#dialog.$("#notation").value = notation;
    box.value = source;
    box.setSelectionRange(0, 0);
    fix(box, large || !this.#writable);
    this.#read = large ? () => bytes : () => parse(box.value);
    say(this.#dialog.$("#value-note"), [
      large && `This is the beginning of ${size(bytes.length)}. To change it, download it, and load the edited file.`,
      notation === "hex" && wanted !== "hex" && "These bytes are not plain text, so they are shown in hex.",
      traits && `The text keeps ${traits}.`,
    ].filter(Boolean).join(" "));
  }

  async #load() {
    const picker = this.#dialog.$("#file");
    const [file] = picker.files;
    picker.value = "";
    if (file.size > maxValueBytes) throw new Error(`the file has ${file.size} bytes, and a value holds ${maxValueBytes} at most`);
    this.show(new Uint8Array(await file.arrayBuffer()));
  }

  #download(name) {
    const href = URL.createObjectURL(new Blob([this.bytes], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: name || "value" }).click();
    URL.revokeObjectURL(href);
  }
}
