// The Trace view: records the cluster's messages, and shows the node's diagram of them.

import { json, text, write } from "./api.js";
import { explore } from "./causality.js";
import { $, say } from "./dom.js";
import { plural, sentence } from "./format.js";
import { Pager } from "./pager.js";
import { latest, pause } from "./time.js";

const demoPrefix = "latchkey-console-demo/";
const demoWrites = 3;
// The nodes must be recording before the first write.
const demoDelayMs = 400;
const gatherMs = 15_000;

// The only markup that the page ever parses. The node has escaped the text in it,
// and the Content-Security-Policy would let no script in it run.
const trusted = globalThis.trustedTypes?.createPolicy("diagram", { createHTML: (source) => source });

const pager = new Pager($("#trace-view .pager"), draw);
const nextDrawing = latest();
let recording;
let busy = false;

export function show(access) {
  if (!access.prefix && !access.read_only) return;
  for (const control of ["#duration", "#record", "#demonstrate"]) $(control).hidden = true;
  say($("#trace-hint"), "A trace shows the names of all keys, so it needs a token that has no prefix and is not read-only.");
}

const fail = (error) => say($("#trace-error"), sentence(error.message));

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
  say($("#trace-error"), "");
  hint(`Recording for ${plural(seconds, "second")}…`);
  const writes = meanwhile?.().catch(fail);
  try {
    recording = await json("v1/trace", { duration: `${seconds}s` }, { method: "POST", timeoutMs: 1000 * seconds + gatherMs });
    $("#filters").hidden = pager.element.hidden = false;
    pager.rewind();
    await draw();
  } catch (error) {
    hint("");
    fail(error);
  }
  await writes;
  setBusy(false);
}

// The key is new, and has a TTL in case the tab is closed before it is deleted.
async function demonstrate() {
  const key = demoPrefix + crypto.getRandomValues(new Uint32Array(1))[0].toString(16);
  await pause(demoDelayMs);
  let revision = 0;
  for (let i = 0; i < demoWrites; i++) ({ revision } = await write("PUT", "kv", key, { if_revision: revision, ttl: "30s" }));
  await write("DELETE", "kv", key, { if_revision: revision });
}

async function draw() {
  const signal = nextDrawing();
  const kinds = [...document.querySelectorAll("#filters :checked")].map(({ value }) => value).join(",");
  if (!kinds) return present(undefined, "Choose at least one kind of message.");
  try {
    const source = await text(`v1/trace/${recording.id}`, { key: $("#trace-key").value, kinds, from: pager.cursor }, { signal });
    const diagram = new DOMParser().parseFromString(trusted?.createHTML(source) ?? source, "image/svg+xml").documentElement;
    if ($(".event", diagram)) present(diagram, "");
    else present(undefined, "No event matches. Widen the filter, or record while something is written.");
  } catch (error) {
    if (signal.aborted) return;
    present(undefined, "");
    fail(error);
  }
}

function present(diagram, message) {
  hint(message);
  $("#diagram").replaceChildren(...(diagram ? [diagram] : []));
  $("#diagram").scrollTo(0, 0);
  $("#causality").hidden = !diagram;
  const cut = recording.truncated ? ", when the recording was full" : "";
  pager.offer(diagram?.dataset.next, `Page ${pager.number} · ${plural(recording.events, "event")} recorded${cut}`);
  if (diagram) explore(diagram);
}

$("#record").onclick = () => record();
$("#demonstrate").onclick = () => record(demonstrate);
$("#filters").onsubmit = (event) => event.preventDefault();
$("#filters").oninput = () => {
  say($("#trace-error"), "");
  pager.rewind();
  draw();
};
