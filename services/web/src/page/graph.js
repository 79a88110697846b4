// Draws an Application's ownership tree as SVG, from left to right.

import { counted, h, note, objectName, tone } from "./dom.js";

const [WIDTH, HEIGHT, COLUMN, ROW] = [264, 46, 312, 56];
const MOST_NODES = 400;

const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/**
 * Places each node in the column of its depth, and in the same row as its first child.
 * The walk does not recurse, so a deep tree cannot overflow the stack.
 */
function layOut(root, nodes) {
  const children = new Map([[root, nodes.filter((it) => it.applied)]]);
  const byUid = new Map(nodes.map((it) => [it.uid, it]));
  for (const node of nodes) {
    for (const parent of node.parents.map((it) => byUid.get(it.uid)).filter(Boolean)) {
      if (!children.has(parent)) children.set(parent, []);
      children.get(parent).push(node);
    }
  }
  const [places, open] = [new Map(), [[root, 0]]];
  let [row, lastDepth] = [0, -1];
  while (open.length && places.size <= MOST_NODES) {
    const [node, depth] = open.pop();
    if (places.has(node)) continue;
    if (depth <= lastDepth) row += 1;
    lastDepth = depth;
    places.set(node, { x: depth * COLUMN, y: row * ROW });
    for (const child of (children.get(node) ?? []).toReversed()) open.push([child, depth + 1]);
  }
  return { places, children };
}

function edge(from, to) {
  const [left, middle] = [from.x + WIDTH, (from.x + WIDTH + to.x) / 2];
  return h("path", { d: `M${left} ${from.y + HEIGHT / 2} H${middle} V${to.y + HEIGHT / 2} H${to.x}` });
}

function box([node, { x, y }]) {
  const facts = Object.entries(node.facts ?? {}).map((pair) => pair.join(" "));
  const about = [objectName(node.object), node.health.status, node.health.message, ...facts, ...(node.images ?? [])]
    .filter(Boolean)
    .join("\n");
  return h(
    `g.${tone(node.health.status)}`,
    { transform: `translate(${x} ${y})`, tabindex: 0, role: "img", "aria-label": about },
    h("title", about),
    h("rect", { width: WIDTH, height: HEIGHT, rx: 6 }),
    h("circle", { cx: 15, cy: HEIGHT / 2, r: 5 }),
    h("text", { x: 29, y: 20 }, clipped(node.object.name, 27)),
    h("text.quiet", { x: 29, y: 36 }, clipped(`${node.object.kind} · ${node.health.status}`, 38)),
  );
}

export function graph(application, parts) {
  return [...Map.groupBy(parts, (it) => it.cluster)].map(([cluster, own], _, all) => {
    const nodes = own.flatMap((it) => it.nodes);
    const { places, children } = layOut(
      { object: { kind: "Application", ...application.ref }, health: application.health },
      nodes,
    );
    const edges = [...places].flatMap(([node, from]) =>
      (children.get(node) ?? []).filter((it) => places.has(it)).map((it) => edge(from, places.get(it))),
    );
    const size = (axis, extent) => Math.max(...[...places.values()].map((it) => it[axis])) + extent + 2;
    const [width, height, hidden] = [size("x", WIDTH), size("y", HEIGHT), nodes.length + 1 - places.size];
    return [
      all.length > 1 && h("h2", `On Cluster ${cluster}`),
      own.flatMap((it) => it.gaps).map((gap) => note(`Objects may be missing from this tree: ${gap}`, "warn")),
      h(
        "div.card",
        h(
          "svg",
          { width, height, viewBox: `-1 -1 ${width} ${height}`, role: "group", "aria-label": "Ownership tree" },
          edges,
          [...places].map(box),
        ),
      ),
      hidden > 0 && note(`${counted(hidden, "more object")} are not drawn. \`unmoor app tree\` lists them all.`),
    ];
  });
}
