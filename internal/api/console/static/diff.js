// Shows how two values differ, line by line. Whatever is left out is marked.

import { html } from "./dom.js";
import { plural } from "./format.js";
import { notate, sameBytes } from "./value.js";

const contextLines = 2;
const contextCharacters = 60;
const maxCharacters = 2000;
const maxRows = 400;
// The search takes time and memory in the square of this.
const maxEdits = 1000;

export function diff(before, after) {
  if (sameBytes(before, after)) return html("p", { class: "quiet" }, "The value is the same.");
  let [a, b] = [notate(before), notate(after)];
  if (a.notation !== b.notation) [a, b] = [notate(before, "hex"), notate(after, "hex")];
  const lines = ({ source }) => (source ? source.split("\n") : []);
  const rows = hunks(lines(a), lines(b)).flatMap(hunkRows);
  const traits = (text) => text.traits || "no byte order mark or CRLF";
  return html("div", { class: "diff text", tabindex: 0, role: "group", "aria-label": "Difference" },
    a.traits !== b.traits && gap(`The text had ${traits(a)}, and now has ${traits(b)}.`),
    a.notation === "hex" && gap("In hex"),
    rows.slice(0, maxRows).map((row) => row()),
    rows.length > maxRows && gap(`${plural(rows.length - maxRows, "more line")} of the difference not shown`));
}

// hunks returns runs of kept lines, each with the lines removed and added after it.
function hunks(a, b) {
  const result = [{ kept: [], removed: [], added: [] }];
  let [i, j] = [0, 0];
  for (const run of [...commonRuns(a, b), { x: a.length, y: b.length, length: 0 }]) {
    Object.assign(result.at(-1), { removed: a.slice(i, run.x), added: b.slice(j, run.y) });
    [i, j] = [run.x + run.length, run.y + run.length];
    if (run.length > 0) result.push({ kept: a.slice(run.x, i), removed: [], added: [] });
  }
  return result;
}

// commonRuns is Myers's search for the shortest edit. On each diagonal x - y it keeps the
// path that has come furthest. Past maxEdits it settles for the best start so far.
function commonRuns(a, b) {
  const paths = new Map([[1, { x: 0, y: -1, length: 0 }]]);
  const reach = (path) => (path ? path.x + path.length : -1);
  const progress = (path) => path.x + path.y + 2 * path.length;
  let best = paths.get(1);
  for (let edits = 0; edits <= maxEdits && progress(best) < a.length + b.length; edits++) {
    for (let k = -edits; k <= edits; k += 2) {
      const adds = reach(paths.get(k - 1)) < reach(paths.get(k + 1));
      const before = paths.get(adds ? k + 1 : k - 1);
      const x = reach(before) + (adds ? 0 : 1);
      if (!before || x > a.length || x - k > b.length) continue;
      const path = { x, y: x - k, length: 0, before };
      while (x + path.length < a.length && a[x + path.length] === b[path.y + path.length]) path.length++;
      paths.set(k, path);
      if (progress(path) > progress(best)) best = path;
    }
  }
  const runs = [];
  for (let path = best; path; path = path.before) if (path.length > 0) runs.unshift(path);
  return runs;
}

const gap = (note) => html("div", { class: "gap" }, note);

const changes = (hunk) => hunk !== undefined && hunk.removed.length + hunk.added.length > 0;

// hunkRows returns a function for each row, since only the first rows are ever built.
function hunkRows(hunk, place, all) {
  const { kept, removed, added } = hunk;
  const head = changes(all[place - 1]) ? contextLines : 0;
  const tail = changes(hunk) ? contextLines : 0;
  const skipped = kept.length - head - tail;
  const keptRow = (line) => () => html("div", {}, clip(line, contextCharacters, contextCharacters));
  return [
    ...(skipped > 1
      ? [...kept.slice(0, head).map(keptRow), () => gap(plural(skipped, "unchanged line")), ...kept.slice(head + skipped).map(keptRow)]
      : kept.map(keptRow)),
    ...removed.map((line, i) => () => html("del", {}, contrast(line, added[i]))),
    ...added.map((line, i) => () => html("ins", {}, contrast(line, removed[i]))),
  ];
}

// contrast marks where a line differs from its counterpart, however far in that is.
function contrast(line, other) {
  if (other === undefined) return clip(line, maxCharacters / 2, maxCharacters / 2);
  const [own, theirs] = [[...line], [...other]];
  const most = Math.min(own.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < most && own[start] === theirs[start]) start++;
  while (start + end < most && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  const part = (from, to) => own.slice(from, to).join("");
  return [
    ...clip(part(0, start), 0, contextCharacters),
    html("mark", {}, clip(part(start, own.length - end), maxCharacters / 2, maxCharacters / 2)),
    ...clip(part(own.length - end), contextCharacters, 0),
  ];
}

// clip keeps the head and the tail of a long text.
function clip(text, head, tail) {
  const skipped = text.length - head - tail;
  if (skipped < contextCharacters) return [text];
  return [text.slice(0, head), html("span", { class: "gap" }, ` … ${plural(skipped, "character")} … `), text.slice(head + skipped)];
}
