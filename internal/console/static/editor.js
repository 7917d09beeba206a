// The dialog that creates, edits and deletes a key. Every write names the revision
// that the user has seen, so none overwrites a change made meanwhile.

import { readKey, write } from "./api.js";
import { $, confirmed, say } from "./dom.js";
import { duration, sentence, size } from "./format.js";
import { beginning, bytesOf, maxValueBytes, notate } from "./value.js";

// A text box with more than this makes typing slow.
const maxEditableBytes = 64 << 10;
const previewBytes = 2 << 10;

const dialog = $("#editor");
const readOnly = () => document.body.classList.contains("read-only");

// seen is the item that a write must still find, or undefined if it must find none.
let seen;
// valueBytes returns the value as it now stands in the dialog.
let valueBytes;
let busy = false;

// The box would drop a line break from the name of an existing key.
const keyName = () => seen?.key ?? $("#key").value;

export function createKey(prefix) {
  fill(prefix, undefined);
  dialog.showModal();
  $("#key").focus();
}

export async function editKey(key) {
  const item = await readKey(key);
  if (!item) throw new Error("it has just been deleted");
  fill(key, item);
  dialog.showModal();
  $("#value").focus();
  $("#value").setSelectionRange(0, 0);
  $("#value").scrollTop = 0;
}

function fill(key, item) {
  $("#key").value = key;
  $("#ttl").value = item?.ttl ? `${item.ttl}s` : "";
  $("#ttl").readOnly = readOnly();
  showValue(bytesOf(item ?? {}));
  base(item);
}

// base makes item the state that the next write replaces.
function base(item) {
  seen = item;
  $("#key").readOnly = Boolean(item);
  $("#delete").hidden = !item;
  $("#conflict").hidden = true;
  say($("#editor-error"), "");
  say($("#editor-title"), !item ? "New key" : readOnly() ? "Key" : "Edit key");
  say($("#editor-facts"), !item ? "" : [
    `Revision ${item.revision}`,
    item.ttl && `expires in ${duration(item.ttl_left ?? 0)}; saving starts that time again`,
    item.lock && "ends with its lock; saving unties it",
  ].filter(Boolean).join(" · "));
}

function showValue(bytes, wanted) {
  const large = bytes.length > maxEditableBytes;
  const { notation, source, parse } = notate(large ? beginning(bytes, previewBytes) : bytes, wanted);
  $("#notation").value = notation;
  $("#value").value = source;
  $("#value").readOnly = large || readOnly();
  valueBytes = large ? () => bytes : () => parse($("#value").value);
  say($("#value-note"), [
    large && `This is the beginning of ${size(bytes.length)}. To change it, download it, and load the edited file.`,
    notation === "hex" && wanted !== "hex" && "These bytes are not plain text, so they are shown in hex.",
  ].filter(Boolean).join(" "));
}

// attempt runs one action at a time. If it fails, the dialog stays as it was.
const attempt = (action) => async (event) => {
  event.preventDefault();
  if (busy) return;
  busy = true;
  say($("#editor-error"), "");
  try {
    await action().catch((error) => (error.code === "condition_failed" ? showConflict() : Promise.reject(error)));
  } catch (error) {
    say($("#editor-error"), sentence(error.message));
  } finally {
    busy = false;
  }
};

async function showConflict() {
  const key = keyName();
  const theirs = await readKey(key);
  const what = !theirs ? "was deleted meanwhile" : seen ? "was changed meanwhile" : "exists already";
  say($("#editor-error"), `Nothing was written: this key ${what}.`);
  say($("#theirs"), theirs ? `Now, at revision ${theirs.revision}:\n${notate(beginning(bytesOf(theirs), previewBytes)).source}` : "It has no value now.");
  $("#conflict").hidden = false;
  $("#conflict").scrollIntoView({ block: "nearest" });
  const choose = (choice) => () => {
    choice();
    $("#value").focus();
  };
  $("#take-theirs").onclick = choose(() => fill(key, theirs));
  $("#keep-mine").onclick = choose(() => {
    base(theirs);
    say($("#value-note"), theirs ? `Save now replaces revision ${theirs.revision}.` : "Save now creates the key again.");
  });
}

$("form", dialog).onsubmit = attempt(async () => {
  if (readOnly()) return;
  await write("PUT", "kv", keyName(), { if_revision: seen?.revision ?? 0, ttl: $("#ttl").value.trim() }, valueBytes());
  dialog.close();
});

$("#delete").onclick = attempt(async () => {
  if (!(await confirmed({ question: "Delete this key?", subject: seen.key, consequence: "Its value cannot be brought back.", verb: "Delete" }))) return;
  await write("DELETE", "kv", seen.key, { if_revision: seen.revision });
  dialog.close();
});

$("#notation").onchange = attempt(async () => {
  const wanted = $("#notation").value;
  $("#notation").value = "hex"; // Only hex can fail to parse, and then it stays.
  showValue(valueBytes(), wanted);
});

$("#load").onclick = () => $("#file").click();

$("#file").onchange = attempt(async () => {
  const [file] = $("#file").files;
  $("#file").value = "";
  if (file.size > maxValueBytes) throw new Error(`the file has ${file.size} bytes, and a value holds ${maxValueBytes} at most`);
  showValue(new Uint8Array(await file.arrayBuffer()));
});

$("#download").onclick = attempt(async () => {
  const href = URL.createObjectURL(new Blob([valueBytes()], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: keyName().split("/").at(-1) || "value" }).click();
  URL.revokeObjectURL(href);
});

$("#close").onclick = () => dialog.close();

dialog.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form", dialog).requestSubmit();
};
