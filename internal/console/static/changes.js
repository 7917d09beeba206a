// Waits for changes to keys, at a cost that does not grow with the load.

import { request } from "./api.js";

// After the first change, others are gathered for this long, up to these bounds.
const gatherMs = 200;
const maxChanges = 200;
const maxCharacters = 2 << 20;

// nextChanges watches from after a revision until something has changed, or for
// waitMs. It returns the changes without their values, and the revision to resume
// after. That is undefined if there were too many, and the rest are best skipped.
export async function nextChanges(prefix, after, waitMs, signal) {
  const response = await request("v1/watch", { prefix, after }, { signal, timeoutMs: waitMs + 8000 });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => reader.cancel().catch(() => {}); // It may have broken already.
  let timer = setTimeout(hangUp, waitMs);
  const changes = [];
  try {
    for (let rest = "", characters = 0; characters < maxCharacters; ) {
      const { done, value } = await reader.read();
      if (done) return { changes, resume: after };
      characters += value.length;
      const frames = (rest + value).split("\n\n");
      rest = frames.pop();
      for (const frame of frames) {
        // A frame without an id is an error, and the stream's end follows it.
        const [, id, data] = frame.match(/^id: (\d+)(?:\ndata: (.*))?$/s) ?? [];
        after = id ?? after;
        if (!data) continue;
        if (changes.length === 0) {
          clearTimeout(timer);
          timer = setTimeout(hangUp, gatherMs);
        }
        changes.push(...JSON.parse(data).changes.slice(0, maxChanges).map(({ type, key }) => ({ type, key })));
        if (changes.length >= maxChanges) return { changes };
      }
    }
    return { changes };
  } finally {
    clearTimeout(timer);
    hangUp();
  }
}
