// Waiting and repeating, until a signal says to stop.

export function pause(ms, signal) {
  return new Promise((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, ms);
    signal?.addEventListener("abort", done);
  });
}

// repeat runs step at most once in periodMs, never two at once, and not while the
// tab is hidden. A step that fails is reported, and tried again like any other:
// that is all there is to recovering from a node's restart.
export async function repeat(periodMs, signal, step, failed) {
  while (!signal.aborted) {
    const period = pause(periodMs, signal);
    try {
      if (!document.hidden) await step();
    } catch (error) {
      if (!signal.aborted) await failed(error);
    }
    await period;
  }
}

const restFactor = 4;
const maxRestMs = 5000;

// rest follows a read that may be costly for the node: the slower it was, the longer.
export const rest = (began, signal) => pause(Math.min(restFactor * (performance.now() - began), maxRestMs), signal);

// latest returns a function whose every call aborts the signal of the call before.
export function latest() {
  let controller;
  return (outer) => {
    controller?.abort();
    controller = new AbortController();
    return outer ? AbortSignal.any([outer, controller.signal]) : controller.signal;
  };
}
