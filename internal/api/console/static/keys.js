// The Keys view: a page of folders and keys, and the editor of the key that the URL names.

import { json, readKey } from "./api.js";
import { followChanges } from "./changes.js";
import { announce } from "./dialog.js";
import { $, html, render, tag } from "./dom.js";
import { Editor } from "./editor.js";
import { duration, sentence, size } from "./format.js";
import { Listing, prefixLink, prefixOf } from "./listing.js";
import { byBytes, isText, keyOf, nameFromBase64, spell } from "./names.js";
import { correct, go, here, link, retreat } from "./place.js";
import { mayRead, mayWrite } from "./session.js";

const separator = "/";
const glowMs = 1500;

const listing = new Listing($("#keys-view"));
// editing is the open editor, with its subject and the URL at which it was last seen.
let editing;

const subjectOf = ({ view, key, create }) => JSON.stringify([view, key, create]);

export const unsaved = () => Boolean(editing?.editor.unsaved);

// mayLeave is asked whenever the URL has changed. If that would lose an edit, it goes
// back to the editor, which asks the user.
export function mayLeave() {
  if (!editing) return true;
  const { editor, url } = editing;
  // The list behind the editor may turn its page.
  if (subjectOf(here()) === editing.subject) {
    editing.url = location.hash;
    return true;
  }
  if (editor.unsaved) {
    go(url);
    if (!$("#confirm")) editor.dismiss();
    return false;
  }
  editor.end();
  editing = undefined;
  return true;
}

export function show(place, signal) {
  const prefix = prefixOf(place);
  const folder = place.flat ? "" : prefix.slice(0, prefix.lastIndexOf(separator) + 1);
  $("#folders").checked = !place.flat;
  $("#new-key").hidden = !mayWrite(prefix);
  render($("#path"), pathTo(folder));

  let listedAt;
  listing.follow(place, signal, async (params) => {
    const page = await json("v1/kv", { ...params, separator: place.flat ? undefined : separator, values: false }, { signal });
    const folders = [...(page.folders ?? []), ...(page.folders_base64 ?? []).map(nameFromBase64)].sort(byBytes);
    const keys = page.items.map(keyOf);
    glow(page.items.filter((item) => item.revision > listedAt).map(keyOf));
    listedAt = page.revision;
    return {
      rows: [...folders.map((name) => folderRow(name, folder)), ...page.items.map((item) => keyRow(item, folder))],
      shown: folders.length + keys.length,
      last: [...folders.slice(-1), ...keys.slice(-1)].sort(byBytes).at(-1),
      more: page.more,
    };
  });
  const changed = (keys) => glow(keys.map((key) => key.slice(0, key.indexOf(separator, prefix.length) + 1)));
  if (mayRead(prefix)) followChanges(prefix, signal, { revision: () => listedAt, changed, open });
  if (!editing && (place.key || place.create)) edit(place, signal);
}

const open = (key) => visit({ key });

// An editor is one step from its list, even if another was asked for and has not yet opened.
const visit = (editor) => (here().key ? correct : go)(link(editor));

async function edit(place, signal) {
  const leave = () => retreat(link({}));
  try {
    const content = place.key ? { key: place.key, item: await readKey(place.key, signal) } : { prefix: prefixOf(place) };
    if (!signal.aborted) editing = { subject: subjectOf(place), url: location.hash, editor: new Editor(content, leave) };
  } catch (error) {
    if (signal.aborted) return;
    announce(sentence(`the key cannot be opened: ${error.message}`));
    leave();
  }
}

function pathTo(folder) {
  const parents = [...folder.matchAll(/[^/]*\//g)].map(({ 0: name, index }) => [folder.slice(0, index) + name, spell(name)]);
  return [["", "All keys"], ...parents].map(([prefix, label]) => html(mayRead(prefix) ? "a" : "span", { href: prefixLink(prefix), class: prefix ? "text" : "" }, label));
}

const notText = (name) => !isText(name) && tag("", "not text");

function folderRow(name, folder) {
  return html("tr", { "data-id": name, class: "folder" },
    html("td", { colspan: 4 }, html("div", { class: "name" }, html("a", { class: "link text", href: prefixLink(name) }, spell(name.slice(folder.length))), notText(name))));
}

function keyRow(item, folder) {
  const key = keyOf(item);
  return html("tr", { "data-id": key },
    html("td", {}, html("div", { class: "name" }, html("button", { class: "link text", onclick: () => open(key) }, spell(key.slice(folder.length) || key)), notText(key))),
    html("td", { class: "number" }, item.size ? size(item.size) : html("span", { class: "quiet" }, "empty")),
    html("td", { class: "number wide quiet" }, item.revision),
    html("td", { class: "number" }, expiry(item)));
}

function expiry({ ttl, ttl_left: left = 0, lock, lease }) {
  if (lock || lease) return tag("", `with its ${lock ? "lock" : "lease"}`);
  if (ttl) return html("span", { class: "tag warn", title: `Set to ${duration(ttl)}` }, `in ${duration(left)}`);
  return html("span", { class: "quiet" }, "–");
}

// glow lights rows up. It waits a frame, by which time a new one is in the table.
function glow(names) {
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  requestAnimationFrame(() => {
    for (const row of $("#keys").rows) if (names.includes(row.dataset.id)) row.animate({ backgroundColor: ["var(--glow)", "transparent"] }, glowMs);
  });
}

$("#new-key").onclick = () => visit({ create: true });
$("#folders").onchange = ({ target }) => go(link({ flat: !target.checked, after: [] }));
