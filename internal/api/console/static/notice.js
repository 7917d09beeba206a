// The node's health, in the header and in one notice above every view.

import { $, html, render, say } from "./dom.js";
import { list, plural, sentence } from "./format.js";

function showHealth(tone, label, notice) {
  $("#health").className = `state ${tone}`;
  say($("#health"), label);
  render($("#notices"), notice ? [notice] : []);
}

const notice = (tone, lead, summary, details = []) =>
  html("div", { class: `notice ${tone}` },
    html("p", {}, html("strong", {}, lead), " ", sentence(summary)),
    details.length > 0 && html("details", {},
      html("summary", {}, plural(details.length, "detail")),
      html("ul", {}, details.map((detail) => html("li", {}, sentence(detail))))));

export const slowness = (reason) => ({
  overdue: "it answers much later than a majority",
  slow_link: "its round trips are far above the others'",
  slow_disk: "its disk holds writes back",
})[reason] ?? reason;

export function showStatus({ node, ready, reason = "it is starting", problems, nodes }) {
  if (!ready) return showHealth("bad", `Node ${node} cannot serve`, notice("bad", "This node cannot serve.", reason, problems));
  const { laggard } = nodes.find(({ id }) => id === node);
  if (laggard) {
    const summary = `${slowness(laggard)}, so it is kept out of the view until it keeps pace, and serves through a member`;
    return showHealth("warn", `Node ${node} lags`, notice("warn", "This node lags.", summary, problems));
  }
  // One node that is down causes several problems, each in the words of the network.
  const down = nodes.filter(({ voter, linked }) => voter && !linked).map(({ id }) => id);
  const [summary, ...details] = down.length ? [`this node has no link with ${down.length > 1 ? "nodes" : "node"} ${list(down)}`, ...problems] : problems;
  showHealth("good", `Node ${node} is serving`, summary && notice("warn", "Needs attention.", summary, details));
}

export const showNoContact = (error) =>
  showHealth("bad", "No contact", notice("bad", "No contact.", `${error.message}. The console keeps trying, and shows what it last knew`));

const isOutage = (error) => ["unreachable", "not_applied"].includes(error.code);

// complaint is what a view says of a read that it repeats. The page tells of an outage once, above it.
export const complaint = (error) => (isOutage(error) || error.code === "unauthorized" ? "" : sentence(error.message));

// complain shows why an action failed. If an outage is to blame, the message ends with it.
export function complain(element, error) {
  const message = sentence(error.message);
  say(element, message);
  if (isOutage(error)) addEventListener("recovered", () => element.textContent === message && say(element, ""), { once: true });
}
