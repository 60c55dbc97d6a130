// The graph, drawn by JointJS. The draft is the truth: gestures edit it, and the graph follows.
import { render } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import "../vendor/joint/joint.min.js";
import { html } from "../shared/html.js";
import * as drafts from "./draft.js";
import { NodeCard } from "./node-card.js";

const { dia, linkTools, shapes, util } = joint;
const { width, height } = drafts.NODE_SIZE;
const SPARE = { x: 24, y: 90 };
const ZOOM = { least: 0.3, leastAtFirst: 0.7, most: 1.4, step: 0.15 };

// The paper's own style sheet is inline, which the page's security policy forbids.
const Paper = dia.Paper.extend({ stylesheet: "" });

const NODE_MARKUP = util.svg`
  <foreignObject width="${width}" height="${height}" overflow="visible">
    <div xmlns="http://www.w3.org/1999/xhtml" class="node-holder"></div>
  </foreignObject>`;
const INPUT_MARKUP = util.svg`<path class="port-in" d="M -9 -6 L 1 0 L -9 6 Z" />`;
const outputMarkup = (branch) => util.svg`
  <g class="port-out ${branch}" magnet="true"><circle r="9" /><text y="3.5">${branch[0]}</text></g>`;

function newElement(node) {
  const branches = drafts.branchesOf(node);
  const items = branches.map((id, index) => ({
    id,
    markup: outputMarkup(id),
    args: { x: width, y: (height * (index + 1)) / (branches.length + 1) },
  }));
  if (drafts.takesInput(node))
    items.push({ id: "in", markup: INPUT_MARKUP, args: { y: height / 2 } });
  return new dia.Element({
    id: `node-${node.nodeId}`,
    type: "node",
    nodeId: node.nodeId,
    size: drafts.NODE_SIZE,
    markup: NODE_MARKUP,
    z: 1,
    ports: {
      groups: { all: { position: "absolute" } },
      items: items.map((item) => ({ ...item, group: "all" })),
    },
  });
}

const newLink = (ends) =>
  new shapes.standard.Link({
    ...ends,
    z: 0,
    attrs: { line: { class: "wire", targetMarker: null } },
  });

function newPaper(holder, actions) {
  const paper = new Paper({
    model: new dia.Graph({}, { cellNamespace: shapes }),
    gridSize: 10,
    clickThreshold: 3,
    linkPinning: false,
    preventDefaultViewAction: false,
    preventDefaultBlankAction: false,
    interactive: { linkMove: false },
    restrictTranslate: { x: 0, y: 0, width: 1e5, height: 1e5 },
    defaultConnectionPoint: { name: "anchor" },
    defaultLink: () => newLink(),
    defaultConnector: {
      name: "curve",
      args: { sourceDirection: "right", targetDirection: "left" },
    },
    validateConnection: (source, _, target) => source !== target && !!target.model.hasPort?.("in"),
  });
  holder.append(paper.el);
  const edit = (...change) => actions.current.edit(...change);
  paper.on({
    "blank:pointerclick": () => actions.current.select(),
    "element:pointerdown": ({ model }) => actions.current.select(model.get("nodeId")),
    "element:pointerup": ({ model }) =>
      model.position().equals(model.get("placed")) ||
      edit(drafts.configure, model.get("nodeId"), model.position().toJSON()),
    "link:connect": ({ model }) => {
      const [sourceNodeId, targetNodeId] = [model.getSourceCell(), model.getTargetCell()].map(
        (cell) => cell.get("nodeId"),
      );
      edit(drafts.connect, { sourceNodeId, targetNodeId, branchType: model.source().port });
      model.remove();
    },
    "link:mouseenter": (view) => {
      const action = () => edit(drafts.disconnect, view.model.id);
      view.addTools(
        new dia.ToolsView({ tools: [new linkTools.Remove({ distance: "50%", action })] }),
      );
    },
    "link:mouseleave": (view) => view.removeTools(),
  });
  return paper;
}

/** Leaves alone what is being dragged: a node until it is dropped, and an unfinished link. */
function draw(paper, { draft, steps, ...shared }) {
  const graph = paper.model;
  const kept = new Set();
  const keep = (id, create) => {
    kept.add(id);
    return graph.getCell(id) ?? create().set("drawn", true).addTo(graph);
  };
  const stepOf = (id) => steps?.find((step) => step.nodeId === id);
  for (const node of draft.nodes) {
    const element = keep(`node-${node.nodeId}`, () => newElement(node));
    const placed = { x: node.nodeConfig.x, y: node.nodeConfig.y };
    if (!util.isEqual(placed, element.get("placed"))) element.set({ placed, position: placed });
    const card = html`<${NodeCard} node=${node} step=${stepOf(node.nodeId)} ...${shared} />`;
    render(card, element.findView(paper).el.querySelector(".node-holder"));
  }
  for (const connection of draft.connections) {
    const id = drafts.keyOf(connection);
    const source = { id: `node-${connection.sourceNodeId}`, port: connection.branchType };
    const target = { id: `node-${connection.targetNodeId}`, port: "in" };
    const taken = stepOf(connection.sourceNodeId)?.outcome === connection.branchType;
    const state = steps ? (taken ? "taken" : "idle") : "";
    const link = keep(id, () => newLink({ id, source, target }));
    link.attr("line/class", `wire ${connection.branchType} ${state}`);
  }
  graph.removeCells(graph.getCells().filter((cell) => cell.get("drawn") && !kept.has(cell.id)));
}

function extent({ nodes }) {
  const most = (axis) => Math.max(...nodes.map((node) => node.nodeConfig[axis])) + SPARE[axis];
  return [most("x") + width, most("y") + height];
}

export function Canvas(props) {
  const holder = useRef();
  const paper = useRef();
  const actions = useRef();
  const [zoom, setZoom] = useState(1);
  actions.current = props;
  const zoomTo = (wanted, least = ZOOM.least) =>
    setZoom(Math.min(Math.max(wanted, least), ZOOM.most));
  const fit = (least) =>
    zoomTo(Math.min(holder.current.clientWidth / extent(props.draft)[0], 1), least);

  useLayoutEffect(() => {
    paper.current = newPaper(holder.current, actions);
    return () => paper.current.remove();
  }, []);
  useLayoutEffect(() => fit(ZOOM.leastAtFirst), [props.draft.nodes.length]);
  useLayoutEffect(() => {
    draw(paper.current, props);
    paper.current.scale(zoom);
    paper.current.setDimensions(...extent(props.draft).map((length) => Math.floor(length * zoom)));
  });
  useLayoutEffect(() => {
    const added = drafts.findNode(props.draft, props.selectedId)?.nodeConfig;
    if (added) holder.current.scrollTo((added.x - width / 2) * zoom, (added.y - height) * zoom);
  }, [props.draft.nodes.length]);

  return html`<div class="canvas-frame">
    <div class="canvas" role="group" aria-label="Flow graph" ref=${holder}></div>
    <div class="zoom row">
      <button aria-label="Zoom out" onClick=${() => zoomTo(zoom - ZOOM.step)}>−</button>
      <button aria-label="Zoom in" onClick=${() => zoomTo(zoom + ZOOM.step)}>+</button>
      <button onClick=${() => fit()}>Fit</button>
    </div>
  </div>`;
}
