// The Trace view: records the cluster's messages, and shows the node's diagram of them.

import { request, text, Write } from "./api.js";
import { clearSelection, explore } from "./causality.js";
import { $, say, svg } from "./dom.js";
import { plural } from "./format.js";
import { complain } from "./notice.js";
import { Pager } from "./pager.js";
import { unlimited } from "./session.js";
import { latest, pause } from "./time.js";

const demoPrefix = "latchkey-console-demo/";
const demoWrites = 3;
// The other nodes begin to record a little later.
const demoDelayMs = 200;
const gatherMs = 15_000;
// The node keeps a recording for some minutes. The tab keeps its name and what was drawn of it.
const drawingItem = "latchkey-drawing";

// The only markup that the page ever parses. The node has escaped the text in it,
// and the Content-Security-Policy would let no script in it run.
const trusted = globalThis.trustedTypes?.createPolicy("diagram", { createHTML: (source) => source });

const pager = new Pager($("#trace-view .pager"), draw);
const nextDrawing = latest();
let recording;
let busy = false;

export function show() {
  say($("#trace-error"), "");
  if (unlimited()) return recording || busy ? undefined : resume();
  for (const control of ["#duration", "#record", "#demonstrate"]) $(control).hidden = true;
  hint("A trace shows the names of all keys, so it needs a token that may read and write them all.");
}

function resume() {
  const drawn = JSON.parse(sessionStorage.getItem(drawingItem));
  if (!drawn) return;
  $("#trace-key").value = drawn.prefix;
  for (const box of $("#filters fieldset").elements) box.checked = drawn.kinds.includes(box.value);
  adopt(drawn.recording);
  draw(drawn.trail);
}

// adopt makes a recording, or none, the one that is shown.
function adopt(recorded) {
  recording = recorded;
  $("#filters").hidden = pager.element.hidden = !recorded;
  if (!recorded) sessionStorage.removeItem(drawingItem);
}

const fail = (error) => complain($("#trace-error"), error);

function hint(message) {
  say($("#trace-hint"), message);
  $("#trace-hint").hidden = !message;
}

function setBusy(now) {
  busy = $("#record").ariaDisabled = $("#demonstrate").ariaDisabled = now;
}

async function record(meanwhile) {
  if (busy) return;
  setBusy(true);
  const seconds = Number($("#duration").value);
  nextDrawing();
  say($("#trace-error"), "");
  present(undefined, `Recording for ${plural(seconds, "second")}…`);
  adopt(undefined);
  try {
    // The answer begins once the node records, so nothing is written for a recording that it refuses.
    const response = await request("v1/trace", { duration: `${seconds}s`, early: true }, { method: "POST", timeoutMs: 1000 * seconds + gatherMs });
    const writes = meanwhile?.().catch((error) => new Error(`a demo write failed: ${error.message}`));
    adopt(await response.json().catch(() => Promise.reject(new Error("the recording was broken off"))));
    await redraw();
    const failure = await writes;
    if (failure) fail(failure);
  } catch (error) {
    hint("");
    fail(error);
  }
  setBusy(false);
}

// The key is new, and has a TTL in case the tab is closed before it is deleted.
async function demonstrate() {
  const key = demoPrefix + crypto.getRandomValues(new Uint32Array(1))[0].toString(16);
  await pause(demoDelayMs);
  let revision = 0;
  for (let i = 0; i < demoWrites; i++) ({ revision } = await new Write("PUT", "kv", key, { if_revision: revision, ttl: "30s" }).send());
  await new Write("DELETE", "kv", key, { if_revision: revision }).send();
}

// redraw is for a new set of events, among which the selection and its counts mean nothing.
function redraw() {
  clearSelection();
  return draw([]);
}

async function draw(trail) {
  const signal = nextDrawing();
  const kinds = [...document.querySelectorAll("#filters :checked")].map(({ value }) => value);
  const prefix = $("#trace-key").value;
  sessionStorage.setItem(drawingItem, JSON.stringify({ recording, prefix, kinds, trail }));
  const caption = `${plural(recording.events, "event")} recorded${recording.truncated ? ", when the recording was full" : ""}`;
  say($("#trace-error"), "");
  pager.offer(trail, undefined, caption);
  if (kinds.length === 0) return present(undefined, "Choose at least one kind of message.");
  try {
    const source = await text(`v1/trace/${recording.id}`, { prefix, kinds: kinds.join(","), from: trail.at(-1) }, { signal });
    const diagram = new DOMParser().parseFromString(trusted?.createHTML(source) ?? source, "image/svg+xml").documentElement;
    pager.offer(trail, diagram.dataset.next, caption);
    if ($(".event", diagram)) present(diagram, "");
    else present(undefined, "No event matches. Widen the filter, or record while something is written.");
  } catch (error) {
    if (signal.aborted) return;
    const gone = error.code === "not_found";
    present(undefined, gone ? "The node no longer has the last recording. Make a new one." : "");
    if (gone) adopt(undefined);
    else fail(error);
  }
}

function present(diagram, message) {
  hint(message);
  $("#diagram").replaceChildren(...(diagram ? [laneNames(diagram), diagram] : []));
  $("#diagram").scrollTo(0, 0);
  $("#causality").hidden = !diagram;
  if (diagram) explore(diagram);
}

// laneNames copies the names of the nodes to a strip that stays while the diagram scrolls.
function laneNames(diagram) {
  const inherited = Object.fromEntries(["height", "font-family", "fill"].map((name) => [name, diagram.getAttribute(name)]));
  return svg("svg", { ...inherited, class: "names", "aria-hidden": true }, [...diagram.querySelectorAll(".lane text")].map((name) => name.cloneNode(true)));
}

$("#record").onclick = () => record();
$("#demonstrate").onclick = () => record(demonstrate);
$("#filters").onsubmit = (event) => event.preventDefault();
$("#filters").oninput = redraw;
