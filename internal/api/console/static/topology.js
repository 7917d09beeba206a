// Draws the nodes on a circle, with this node's links. It knows of no others.

import { svg } from "./dom.js";

const center = { x: 150, y: 125 };
const radius = 88;

export function topology({ nodes, node: self, coordinator }) {
  const places = new Map(nodes.map(({ id }, i) => {
    const angle = (2 * Math.PI * i) / nodes.length;
    return [id, { x: radius * Math.sin(angle), y: -radius * Math.cos(angle) }];
  }));
  const heights = [...places.values()].map(({ y }) => y);
  const middle = (Math.min(...heights) + Math.max(...heights)) / 2;
  const at = (id) => ({ x: center.x + places.get(id).x, y: center.y + places.get(id).y - middle });
  const r = Math.min(26, 200 / nodes.length);

  const links = nodes.filter(({ id }) => id !== self).map(({ id, linked }) =>
    svg("line", { class: linked ? "up" : "down", x1: at(self).x, y1: at(self).y, x2: at(id).x, y2: at(id).y }));
  const discs = nodes.map(({ id, member, linked, follower, voter }) => {
    const role = !linked ? "down" : !member ? (follower && !voter ? "follower" : "outside") : id === coordinator ? "coordinator" : "member";
    return svg("g", { class: role, transform: `translate(${at(id).x} ${at(id).y})` },
      id === self && svg("circle", { class: "halo", r: r + 6 }),
      svg("circle", { r }),
      svg("text", { "font-size": Math.min(17, 1.2 * r) }, id));
  });
  return [...links, ...discs];
}
