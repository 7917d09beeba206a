// The Cluster view: what this node knows of the nodes and their elections.

import { $, html, render, say, tag } from "./dom.js";
import { count, duration, moment, plural, sentence, short, size } from "./format.js";
import { slowness } from "./notice.js";
import { rateTiles, sampleRates, tile, tokenRates } from "./rates.js";
import { unlimited } from "./session.js";
import { repeat } from "./time.js";
import { topology } from "./topology.js";

const ratePeriodMs = 1000;
const tokensShown = 8;

export function show(_, signal) {
  // The page's notice already tells of a node that does not answer.
  repeat(ratePeriodMs, signal, () => sampleRates(signal), () => {});
}

export function update(status) {
  const { nodes, roster, members } = status;
  const followers = nodes.filter((node) => node.follower && node.linked && !node.member).length;
  const voters = followers ? `${plural(roster.length, "voter")} in the view, and ${plural(followers, "follower")}` : `${plural(roster.length, "node")} serving`;
  say($("#headline"), status.ready ? `${members.length} of ${voters}` : "No active view");
  const facts = [
    ["Coordinator", status.ready ? `node ${status.coordinator}` : "none"],
    ["Strategy", status.strategy],
    ["Epoch", status.epoch],
    ["Version", status.version],
  ];
  render($("#view-facts"), facts.map(([name, value]) => html("span", {}, `${name} `, html("strong", {}, value))));
  render($("#tiles"), [
    ...rateTiles(),
    tile("Keys", count(status.keys), "", html("div", { class: "usage quiet" },
      `${size(status.data_bytes)} of ${size(status.quota_bytes)}`,
      html("progress", { value: status.data_bytes, max: status.quota_bytes, "aria-label": "Share of the quota in use" }))),
    historyTile(status),
    archiveTile(status),
  ]);
  render($("#topology"), topology(status));
  const foremost = Math.max(...nodes.filter((node) => node.linked).map((node) => node.revision));
  render($("#nodes"), nodes.map((node) => nodeRow(node, status, foremost)));
  const tokens = unlimited() ? tokenRates().slice(0, tokensShown) : [];
  $("#busiest").hidden = !tokens.some(({ name }) => name);
  render($("#tokens"), tokens.map(tokenRow));
  render($("#elections"), status.elections.toReversed().map(electionRow));
}

const caption = (text) => html("div", { class: "usage quiet" }, text);

function historyTile({ oldest_time: time, oldest_revision: revision }) {
  const reach = revision ? `It has all since revision ${revision}` : "It has every update";
  if (!time) return tile("History", "–", "", caption(reach));
  const [age, unit] = duration(Math.max(1, Math.round((Date.now() - new Date(time)) / 1000))).split(" ");
  return tile("History", age, ` ${unit}`, caption(`Back to ${moment(new Date(time))}`));
}

function archiveTile({ archive, ready, node, coordinator }) {
  if (!archive) return tile("Archive", "Off", "", caption("This node has no backup.to"));
  if (!archive.shipping) return tile("Archive", "–", "", caption(ready && coordinator !== node ? `Node ${coordinator} ships it, and its console has the lag` : "This node does not ship it now"));
  const [lag, unit] = archive.lag ? duration(archive.lag).split(" ") : [0, "s"];
  return tile("Archive", lag, ` ${unit} behind`, caption(`It has revision ${archive.revision}`));
}

function roleOf(node, status) {
  if (node.member) return node.id === status.coordinator ? tag("accent", "Coordinator") : tag("", "Member");
  if (node.laggard) return tag("warn", "Laggard");
  if (node.follower) return tag(node.voter ? "warn" : "", "Follower");
  // A node that has heard of no roster cannot tell who votes.
  return tag("warn", node.voter ? "Out of the view" : status.roster.length ? "No vote" : "Unknown");
}

// reasonOf says why a node is not a member.
function reasonOf(node, status) {
  const source = node.id === status.node && status.source && `node ${status.source}`;
  if (node.member) return undefined;
  if (node.laggard) return sentence(slowness(node.laggard));
  if (node.follower && node.voter) return `Outside the view for now; it serves through ${source || "a member"}.`;
  if (node.follower) return source ? `It has no vote, and serves through ${source}.` : "It has no vote.";
}

const tokenRow = ({ name, rate, requests }) =>
  html("tr", { "data-id": name },
    html("td", {}, html("span", { class: name ? "text" : "quiet" }, name || "unnamed")),
    html("td", { class: "number" }, `${short(rate)} /s`),
    html("td", { class: "number wide quiet" }, count(requests)));

function nodeRow(node, status, foremost) {
  const self = node.id === status.node;
  const known = (value) => (node.linked ? value : "–");
  const dissents = Boolean(node.strategy) && node.strategy !== status.strategy;
  return html("tr", { "data-id": node.id },
    html("td", {},
      html("strong", {}, `Node ${node.id}`),
      html("small", { class: "text wide" }, node.http),
      dissents && html("small", {}, `configured for ${node.strategy}`)),
    html("td", {}, roleOf(node, status), html("small", {}, reasonOf(node, status))),
    html("td", {}, self ? html("span", { class: "quiet" }, "Self") : html("span", { class: `state ${node.linked ? "good" : "bad"}` }, node.linked ? "Up" : "Down")),
    html("td", { class: "number wide" }, node.round_trip ? known(duration(node.round_trip)) : "–"),
    html("td", { class: "number wide" }, known(node.revision)),
    html("td", { class: "number" }, known(node.revision < foremost ? `${count(foremost - node.revision)} rev` : "none")));
}

function electionRow(election) {
  const sent = Object.entries(election.messages ?? {}).map(([kind, n]) => `${kind.toUpperCase()}\u00a0×${n}`).join(", ");
  return html("li", { "data-id": election.epoch },
    html("time", { class: "quiet", datetime: election.at }, moment(new Date(election.at))),
    html("div", {},
      html("strong", {}, sentence(election.detail)),
      html("small", {}, `Node ${election.coordinator} won in ${duration(election.took)}, with members ${election.members.join(", ")} and the strategy ${election.strategy}.`,
        sent && ` This node sent ${sent}.`)),
    tag("", `Epoch ${election.epoch}`));
}
