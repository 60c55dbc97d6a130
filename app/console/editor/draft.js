// A flow while it is edited, in the API's shape. Each edit returns a new draft.
import { unitOf, words } from "../shared/format.js";

export const NODE_SIZE = { width: 184, height: 72 };
const MARGIN = 30;
const COLUMN = 240;
const ROW = 150;
const FIRST_VALUES = {
  operator: "GT",
  windowSec: 600,
  durationSec: 600,
  alertType: "COMFORT_LIMIT_EXCEEDED",
  dedupWindowSec: 1800,
};

export const typeName = (type) => (type === "OR" ? "Or" : words(type));
export const takesInput = (node) => node.nodeType !== "START";
export const branchesOf = (node) =>
  ({ START: ["TRUE"], ALERT: [] })[node.nodeType] ?? ["TRUE", "FALSE"];
export const keyOf = (link) => `${link.sourceNodeId}-${link.branchType}-${link.targetNodeId}`;
export const findNode = (draft, id) => draft.nodes.find((node) => node.nodeId === id);

export const unitFor = (metric) => unitOf(metric) || "-";

const configured = (node, values) => ({ ...node, nodeConfig: { ...node.nodeConfig, ...values } });

/** Starts from a stored flow, a template or nothing. */
export function openDraft(source = {}, schedules = []) {
  const start = { nodeId: 1, nodeName: "Start", nodeType: "START", nodeConfig: {} };
  const nodes = source.nodes?.length ? source.nodes : [start];
  const { connections = [], description = "", isActive = true } = source;
  const flowName = source.flowName ?? source.templateName ?? "New flow";
  const isPlaced = nodes.every(({ nodeConfig: { x, y } }) => (x ?? -1) >= 0 && (y ?? -1) >= 0);
  const placed = isPlaced ? nodes : inColumns(nodes, connections);
  const options = { sensorTags: source.sensorTags ?? [], parameters: source.parameters ?? {} };
  return { flowName, description, isActive, nodes: placed, connections, schedules, ...options };
}

/** Puts each node one column to the right of all that lead to it. */
function inColumns(nodes, connections) {
  const columns = new Map();
  const columnOf = (id) => {
    if (!columns.has(id)) {
      const inputs = connections.filter((link) => link.targetNodeId === id);
      columns.set(id, Math.max(-1, ...inputs.map((link) => columnOf(link.sourceNodeId))) + 1);
    }
    return columns.get(id);
  };
  const rows = [];
  return nodes.map((node) => {
    const column = columnOf(node.nodeId);
    rows[column] = (rows[column] ?? -1) + 1;
    return configured(node, { x: MARGIN + column * COLUMN, y: MARGIN + rows[column] * ROW });
  });
}

export const nextNodeId = (draft) => Math.max(0, ...draft.nodes.map((node) => node.nodeId)) + 1;

function findUnusedName({ nodes }, baseName) {
  const usedNames = new Set(nodes.map((node) => node.nodeName));
  let name = baseName;
  for (let suffix = 2; usedNames.has(name); suffix++) name = `${baseName} ${suffix}`;
  return name;
}

/** Returns the ids of the nodes that can be reached from themselves. */
export function findCycleNodeIds({ nodes, connections }) {
  const linksBySource = Map.groupBy(connections, (link) => link.sourceNodeId);
  const listTargets = (id) => (linksBySource.get(id) ?? []).map((link) => link.targetNodeId);
  const isInCycle = (id) => {
    const reachedIds = new Set(listTargets(id));
    for (const reachedId of reachedIds) {
      for (const targetId of listTargets(reachedId)) reachedIds.add(targetId);
    }
    return reachedIds.has(id);
  };
  return nodes.map((node) => node.nodeId).filter(isInCycle);
}

/** Adds a node in a free place. If `after` can lead to it, it is connected too. */
export function addNode(draft, nodeType, schema, metric, after) {
  const anchor = (after ?? draft.nodes.at(-1)).nodeConfig;
  const place = { x: anchor.x + COLUMN, y: anchor.y };
  const covers = ({ nodeConfig: { x, y } }) =>
    Math.abs(x - place.x) < NODE_SIZE.width && Math.abs(y - place.y) < ROW;
  while (draft.nodes.some(covers)) place.y += ROW;
  const first = { ...FIRST_VALUES, measurementType: metric, unit: unitFor(metric), nodeType };
  const values = Object.fromEntries(schema.required.map((name) => [name, first[name]]));
  const nodeId = nextNodeId(draft);
  const node = {
    nodeId,
    nodeName: findUnusedName(draft, typeName(nodeType)),
    nodeType,
    nodeConfig: { ...values, ...place },
  };
  const added = { ...draft, nodes: [...draft.nodes, node] };
  if (!after || !branchesOf(after).length) return added;
  return connect(added, { sourceNodeId: after.nodeId, targetNodeId: nodeId, branchType: "TRUE" });
}

const withNode = (draft, id, edit) => ({
  ...draft,
  nodes: draft.nodes.map((node) => (node.nodeId === id ? edit(node) : node)),
});

export const rename = (draft, id, nodeName) =>
  withNode(draft, id, (node) => ({ ...node, nodeName }));
export const configure = (draft, id, values) =>
  withNode(draft, id, (node) => configured(node, values));

export const removeNode = (draft, id) => ({
  ...draft,
  nodes: draft.nodes.filter((node) => node.nodeId !== id),
  connections: draft.connections.filter(
    (link) => ![link.sourceNodeId, link.targetNodeId].includes(id),
  ),
});

export const disconnect = (draft, key) => ({
  ...draft,
  connections: draft.connections.filter((link) => keyOf(link) !== key),
});

export const connect = (draft, link) => ({
  ...draft,
  connections: [...disconnect(draft, keyOf(link)).connections, link],
});

/** Equal for drafts that judge alike, however they are laid out and named. */
export const logicOf = ({ nodes, connections, schedules, sensorTags, parameters }) =>
  JSON.stringify([
    nodes.map(({ nodeId, nodeConfig: { x, y, ...config } }) => [nodeId, config]),
    connections.map(keyOf),
    schedules,
    sensorTags,
    parameters,
  ]);
