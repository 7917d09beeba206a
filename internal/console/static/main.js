// Signs in, follows the node's status, and shows the view that the URL names.

import { json, token } from "./api.js";
import * as cluster from "./cluster.js";
import { $, html, render, say } from "./dom.js";
import { sentence } from "./format.js";
import * as keys from "./keys.js";
import * as locks from "./locks.js";
import { latest, repeat } from "./time.js";
import * as trace from "./trace.js";

const statusPeriodMs = 1000;

// Each view has show(access, signal), and stops its work when the signal aborts.
const views = new Map(Object.entries({ cluster, keys, locks, trace }));
const nextView = latest();
const nextSession = latest();

// access is what the token may do. It is undefined until the node has said.
let access;

function route() {
  if (!access) return;
  const named = location.hash.slice(1);
  const current = views.has(named) ? named : "cluster";
  for (const name of views.keys()) {
    $(`#${name}-view`).hidden = name !== current;
    $(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  views.get(current).show(access, nextView());
}

function admit(granted) {
  access = granted;
  const limits = [access.prefix && `only ${access.prefix}`, access.read_only && "read-only"].filter(Boolean);
  say($("#access"), limits.join(", "));
  $("#access").hidden = limits.length === 0;
  $("#sign-out").hidden = !token.get();
  $("#sign-in").hidden = true;
  $("#token").value = "";
  $("nav").hidden = false;
  document.body.classList.toggle("read-only", access.read_only);
  route();
}

function showHealth(tone, label, notices) {
  $("#health").className = `state ${tone}`;
  say($("#health"), label);
  render($("#notices"), notices);
}

const notice = (tone, lead, text) => html("p", { class: `notice ${tone}` }, html("strong", {}, lead), " ", sentence(text));

function onStatus(status) {
  // A reload leaves nothing on the page that only the former token could see.
  if (access && JSON.stringify(access) !== JSON.stringify(status.access)) return location.reload();
  if (!access) admit(status.access);
  document.title = `Node ${status.node} · Latchkey`;
  document.body.classList.remove("stale");
  const problems = status.problems.map((problem) => notice("warn", "Needs attention.", problem));
  if (status.ready) showHealth("good", `Node ${status.node} is serving`, problems);
  else showHealth("bad", `Node ${status.node} cannot serve`, [notice("bad", "This node cannot serve.", status.reason ?? "it is starting"), ...problems]);
  cluster.update(status);
}

function onFailure(error) {
  if (error.code === "unauthorized") return access ? signOut() : askForToken();
  document.body.classList.add("stale");
  showHealth("bad", "No contact", [notice("bad", "No contact.", `${error.message}. The console keeps trying, and shows what it last knew`)]);
}

function askForToken() {
  nextSession();
  showHealth("", "", []);
  say($("#token-error"), token.get() ? "This node does not know that token." : "");
  token.forget();
  $("#sign-in").hidden = false;
  $("#token").focus();
  $("#token").select();
}

function signOut() {
  token.forget();
  location.reload();
}

function connect() {
  const signal = nextSession();
  repeat(statusPeriodMs, signal, async () => onStatus(await json("v1/status", {}, { signal })), onFailure);
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set($("#token").value.trim());
  connect();
};
$("#sign-out").onclick = signOut;
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const search = $("section:not([hidden]) [type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, dialog")) return;
  event.preventDefault();
  search.focus();
});
connect();
