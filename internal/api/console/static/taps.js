// A tap may open a dialog, close one or enter a folder, and so put something else under the
// finger. The taps that follow in the same burst were not meant for that, and press nothing.

const controls = "a, button, summary";
const burstMs = 1000;
// People go down through folders faster than that.
const linkBurstMs = 500;
const reachPixels = 48;

// burst has the place and the target of the last tap that counted, and the time of the last of all.
let burst;

const near = ({ clientX, clientY }) => burst !== undefined && Math.hypot(clientX - burst.x, clientY - burst.y) < reachPixels;

const strays = (event) =>
  near(event) &&
  performance.now() - burst.at < (event.target.closest("a") ? linkBurstMs : burstMs) &&
  !burst.target.contains(document.elementFromPoint(burst.x, burst.y));

function swallow(event) {
  if (!event.target.closest(controls)) return;
  event.preventDefault();
  event.stopPropagation();
}

function onClick(event) {
  if (event.detail === 0) return; // It came from the keyboard.
  if (strays(event)) swallow(event);
  else burst = { x: event.clientX, y: event.clientY, target: event.target.closest(controls) ?? event.target };
  burst.at = performance.now();
}

export function guardTaps() {
  addEventListener("click", onClick, true);
  addEventListener("mousedown", (event) => strays(event) && swallow(event), true); // The focus stays where it is.
  addEventListener("pointermove", (event) => near(event) || (burst = undefined));
}
