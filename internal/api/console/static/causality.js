// Marks each event of a diagram by its causal relation to the selected one.

import { $, html, render, say, svg } from "./dom.js";

const relations = { selected: "Selected", before: "Happened before", after: "Happened after", concurrent: "Concurrent" };

// selected is the chosen event, which may be on another page.
let selected;

// One event happened before another exactly if its vector clock is nowhere greater.
const atMost = (a, b) => a.vector.every((n, i) => n <= b.vector[i]);

function relation(event) {
  if (event.at === selected.at) return "selected";
  if (atMost(event, selected)) return "before";
  return atMost(selected, event) ? "after" : "concurrent";
}

export function clearSelection() {
  selected = undefined;
}

export function explore(diagram) {
  const events = [...diagram.querySelectorAll(".event")].map((element) => ({
    element,
    at: element.dataset.at,
    node: Number(element.dataset.node),
    // The node counts these over all pages.
    totals: { before: element.dataset.before, after: element.dataset.after, concurrent: element.dataset.concurrent },
    vector: element.dataset.vector.split(",").map(Number),
    label: `At Lamport time ${element.dataset.lamport}, ${element.dataset.text}`,
  }));
  diagram.setAttribute("role", "group"); // The parts of an image are hidden from a screen reader.
  for (const event of events) {
    Object.assign(event.element, { role: "button", ariaLabel: event.label });
    event.element.append(target(event));
    event.element.onclick = () => select(events, event.element.dataset.relation === "selected" ? undefined : event);
    event.element.onkeydown = (press) => {
      const moves = movesFrom(events, event);
      if (!(press.key in moves)) return;
      press.preventDefault();
      select(events, moves[press.key]);
    };
  }
  mark(events);
}

// target is an unseen area around an event, as tall as a fingertip and as wide as its neighbours allow.
function target({ element }) {
  const [x, y, width, height] = ["x", "y", "width", "height"].map((name) => Number($("rect", element).getAttribute(name)));
  return svg("path", { class: "target", d: `M${x - 6} ${y + height / 2 - 22}h${width + 12}v44h${-width - 12}z` });
}

// movesFrom maps each key to the event that it selects. Time runs to the right.
function movesFrom(events, event) {
  const x = ({ element }) => $("rect", element).x.baseVal.value;
  const lane = (node) => events.filter((other) => other.node === node).sort((a, b) => x(a) - x(b));
  const nearest = (node) => lane(node).sort((a, b) => Math.abs(x(a) - x(event)) - Math.abs(x(b) - x(event)))[0] ?? event;
  const nodes = [...new Set(events.map(({ node }) => node))].sort((a, b) => a - b);
  const own = lane(event.node);
  return {
    ArrowLeft: own[own.indexOf(event) - 1] ?? event,
    ArrowRight: own[own.indexOf(event) + 1] ?? event,
    ArrowUp: nearest(nodes[nodes.indexOf(event.node) - 1]),
    ArrowDown: nearest(nodes[nodes.indexOf(event.node) + 1]),
    Home: own[0],
    End: own.at(-1),
    Enter: event,
    " ": event,
    Escape: undefined,
  };
}

function select(events, event) {
  selected = event;
  mark(events);
  event?.element.focus();
}

function mark(events) {
  const shown = events.find(({ at }) => at === selected?.at);
  for (const event of events) {
    // The diagram is one stop for the Tab key, however many events it has.
    event.element.tabIndex = event === (shown ?? events[0]) ? 0 : -1;
    if (selected) event.element.dataset.relation = relation(event);
    else delete event.element.dataset.relation;
  }
  say($("#selection"), selected ? `${shown ? "" : "On another page: "}${selected.label}. Vector clock ${selected.vector.join(", ")}.` : "Time runs to the right. Select an event to see what came before it, after it and beside it; the arrow keys move on.");
  render($("#legend"), Object.entries(relations).map(([name, label]) =>
    html("li", { "data-relation": name }, label, Boolean(selected) && name !== "selected" && html("strong", {}, selected.totals[name]))));
}
