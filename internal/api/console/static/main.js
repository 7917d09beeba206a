// Follows the node's status, and shows the view that the URL names.

import { json, token } from "./api.js";
import * as cluster from "./cluster.js";
import { $, say } from "./dom.js";
import { list } from "./format.js";
import * as keys from "./keys.js";
import * as locks from "./locks.js";
import { showNoContact, showStatus } from "./notice.js";
import { go, here, link } from "./place.js";
import { session } from "./session.js";
import { signIn, signOut } from "./signin.js";
import { guardTaps } from "./taps.js";
import * as tenants from "./tenants.js";
import { latest, repeat } from "./time.js";
import * as trace from "./trace.js";

const statusPeriodMs = 1000;

// Each view has show(place, signal), and stops its work when the signal aborts.
const views = new Map(Object.entries({ cluster, keys, locks, tenants, trace }));
const nextPlace = latest();
// warned is set once the user has been told, in the middle of an edit, that the token is refused.
let warned = false;

function route() {
  if (!session.access || !keys.mayLeave()) return;
  const place = here();
  const current = views.has(place.view) ? place.view : "cluster";
  for (const name of views.keys()) {
    $(`#${name}-view`).hidden = name !== current;
    $(`header [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  // Coming back to a view, the user finds the page that they left.
  const left = link({});
  $(`header [href="#${current}"]`).onclick = (event) => {
    if (event.ctrlKey || event.metaKey || here().view === current) return;
    event.preventDefault();
    go(left);
  };
  views.get(current).show(place, nextPlace());
}

function describe({ name, grants }) {
  const prefixes = grants.map(({ prefix }) => prefix);
  const limits = [!prefixes.includes("") && `only ${list(prefixes)}`, grants.every((grant) => grant.read_only) && "read-only"];
  return [name, ...limits].filter(Boolean).join(" · ");
}

function admit(access) {
  session.access = access;
  say($("#access"), describe(access));
  $("#access").hidden = !describe(access);
  $("#sign-out").hidden = !token.get();
  $("header nav").hidden = false;
  route();
}

function onStatus(status) {
  if (status.ready && !session.serving) dispatchEvent(new Event("recovered"));
  session.serving = status.ready;
  warned = false;
  if (!session.access) admit(status.access);
  // A reload leaves nothing on the page that only the former token could see.
  else if (JSON.stringify(session.access) !== JSON.stringify(status.access) && !keys.unsaved()) return location.reload();
  document.title = `Node ${status.node} · Latchkey`;
  document.body.classList.remove("stale");
  showStatus(status);
  cluster.update(status);
}

function onFailure(error) {
  session.serving = false;
  if (error.code === "unauthorized") return warned && keys.unsaved() ? undefined : onRefusal();
  document.body.classList.add("stale");
  showNoContact(error);
}

async function onRefusal() {
  const editing = keys.unsaved();
  if (session.access && !editing) return signOut();
  warned = editing;
  if (!$("#sign-in")) await signIn({ editing });
}

guardTaps();
$("#sign-out").onclick = signOut;
addEventListener("unauthorized", onRefusal);
addEventListener("popstate", route);
addEventListener("beforeunload", (event) => keys.unsaved() && event.preventDefault());
addEventListener("keydown", (event) => {
  const search = $("section:not([hidden]) [type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, dialog")) return;
  event.preventDefault();
  search.focus();
});
repeat(statusPeriodMs, new AbortController().signal, async () => onStatus(await json("v1/status")), onFailure);
