// Shows how two values differ, line by line and word by word. Whatever is left out unfolds.

import { html } from "./dom.js";
import { plural } from "./format.js";
import { notate, sameBytes } from "./value.js";

const contextLines = 2;
const contextCharacters = 30;
const maxCharacters = 2000;
const maxRows = 400;
// The search takes time and memory in the square of these.
const maxLineEdits = 1000;
const maxWordEdits = 200;
// A run of letters that is too long for a word, such as base64, is compared letter by letter.
const word = /(?<![\p{L}\p{N}])[\p{L}\p{N}]{1,24}(?![\p{L}\p{N}])|[^]/gu;

// diff takes undefined for the value of a key that does not exist.
export function diff(before, after) {
  const [old, now] = [before ?? new Uint8Array(), after ?? new Uint8Array()];
  if (sameBytes(old, now)) return html("p", { class: "quiet" }, !after ? "The value was empty." : now.length ? "The value is the same." : "The value is empty.");
  let [a, b] = [notate(old), notate(now)];
  if (a.notation !== b.notation) [a, b] = [notate(old, "hex"), notate(now, "hex")];
  const lines = ({ source }) => (source ? source.split("\n") : []);
  const traits = (text) => text.traits || "no byte order mark or CRLF";
  return html("div", { class: "diff text", tabindex: 0, role: "group", "aria-label": "Difference" },
    before?.length === 0 && note("The value was empty."),
    a.traits !== b.traits && note(`The text had ${traits(a)}, and now has ${traits(b)}.`),
    a.notation === "hex" && note("In hex"),
    build(hunks(lines(a), lines(b), maxLineEdits).flatMap(hunkRows)),
    after?.length === 0 && note("The value is now empty."));
}

// hunks returns runs of kept lines or words, each with those removed and added after it.
function hunks(a, b, maxEdits) {
  const result = [{ kept: [], removed: [], added: [] }];
  let [i, j] = [0, 0];
  for (const run of [...commonRuns(a, b, maxEdits), { x: a.length, y: b.length, length: 0 }]) {
    Object.assign(result.at(-1), { removed: a.slice(i, run.x), added: b.slice(j, run.y) });
    [i, j] = [run.x + run.length, run.y + run.length];
    if (run.length > 0) result.push({ kept: a.slice(run.x, i), removed: [], added: [] });
  }
  return result;
}

// commonRuns is Myers's search for the shortest edit. On each diagonal x - y it keeps the
// path that has come furthest. Past maxEdits it settles for the best start so far.
function commonRuns(a, b, maxEdits) {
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

const note = (text) => html("div", { class: "gap" }, text);

// fold is a button that gives way to what content returns.
function fold(label, content) {
  const onclick = ({ currentTarget: button }) => {
    button.closest(".diff").focus({ preventScroll: true });
    button.replaceWith(...content());
  };
  return html("button", { type: "button", class: "gap", title: "Show them", onclick }, label);
}

// build takes a function for each row, since only the rows that are shown are ever made.
const build = (rows) => [
  ...rows.slice(0, maxRows).map((row) => row()),
  ...(rows.length > maxRows ? [fold(plural(rows.length - maxRows, "more line"), () => build(rows.slice(maxRows)))] : []),
];

const changes = (hunk) => hunk !== undefined && hunk.removed.length + hunk.added.length > 0;

// context returns how much of a hunk's kept part is shown at its head and at its tail.
const context = (all, place, amount) => [changes(all[place - 1]) ? amount : 0, changes(all[place]) ? amount : 0];

function hunkRows({ kept, removed, added }, place, all) {
  const [head, tail] = context(all, place, contextLines);
  const skipped = kept.length - head - tail;
  const rows = kept.map((line) => () => html("div", {}, clip(line, 2 * contextCharacters, 2 * contextCharacters)));
  return [
    ...(skipped > 1
      ? [...rows.slice(0, head), () => fold(plural(skipped, "unchanged line"), () => build(rows.slice(head, head + skipped))), ...rows.slice(head + skipped)]
      : rows),
    ...removed.map((line, i) => () => html("del", {}, contrast(line, added[i], "removed"))),
    ...added.map((line, i) => () => html("ins", {}, contrast(removed[i], line, "added"))),
  ];
}

// contrast shows one side of a pair of lines, and marks each place in which they differ.
function contrast(before, after, side) {
  const whole = (text) => clip(text, maxCharacters / 2, maxCharacters / 2);
  if (before === undefined || after === undefined) return whole(before ?? after);
  return hunks(before.match(word) ?? [], after.match(word) ?? [], maxWordEdits).flatMap((hunk, place, all) => [
    ...clip(hunk.kept.join(""), ...context(all, place, contextCharacters)),
    hunk[side].length > 0 && html("mark", {}, whole(hunk[side].join(""))),
  ]);
}

// clip keeps the head and the tail of a long text.
function clip(text, head, tail) {
  const all = [...text];
  const skipped = all.length - head - tail;
  if (skipped < 2 * contextCharacters) return [text];
  const part = (from, to) => all.slice(from, to).join("");
  return [part(0, head), fold(`… ${plural(skipped, "character")} …`, () => [part(head, head + skipped)]), part(head + skipped)];
}
