// One node on the canvas: what it asks, its faults, and what it did in the trace.
import { exact, metricName, span } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Outcome, unitText, why } from "../shared/trace.js";
import { configure, removeNode, takesInput, typeName } from "./draft.js";
import { describeFault } from "./faults.js";
import { limitOf, SYMBOLS } from "./fields.js";

const MOVES = { ArrowLeft: [-10, 0], ArrowRight: [10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] };

function summarizeNode({ nodeType, nodeConfig: config }, schema) {
  if (!config.measurementType) {
    return (
      { START: "On each uplink", OR: "Any of its inputs" }[nodeType] ??
      config.expression ??
      config.alertTitle
    );
  }
  const limit = limitOf(config, schema);
  const unit = unitText(nodeType, config.unit);
  const limitText = Number.isFinite(limit) ? exact(limit) : limit || "?";
  const asked = `${SYMBOLS[config.operator]} ${limitText} ${unit}`.trim();
  return `${metricName(config.measurementType)} ${asked}`;
}

export function NodeCard({ node, step, faults, schemas, selectedId, select, inspect, edit }) {
  const { nodeId, nodeName, nodeType, nodeConfig } = node;
  const own = faults.filter((fault) => fault.nodeId === nodeId).map(describeFault);
  const more = own.length > 1 ? ` (and ${own.length - 1} more)` : "";
  const note = own.length ? own[0] + more : step && why(step);
  const asked = summarizeNode(node, schemas[nodeType]);
  const length = nodeConfig.windowSec ?? nodeConfig.durationSec;

  function onKeyDown(event) {
    if (event.key in MOVES) {
      const [dx, dy] = MOVES[event.key];
      edit(configure, nodeId, {
        x: Math.max(nodeConfig.x + dx, 0),
        y: Math.max(nodeConfig.y + dy, 0),
      });
    } else if (["Enter", " "].includes(event.key)) inspect(nodeId);
    else if (["Delete", "Backspace"].includes(event.key) && takesInput(node))
      edit(removeNode, nodeId);
    else if (event.key === "Escape") select();
    else return;
    event.preventDefault();
  }

  return html`<div
    id="card-${nodeId}"
    class="node ${nodeType} ${own.length ? "faulty" : ""}"
    data-outcome=${step?.outcome}
    role="button"
    tabindex="0"
    aria-pressed=${nodeId === selectedId}
    onKeyDown=${onKeyDown}
  >
    <div class="node-box">
      <small>${typeName(nodeType)}${length > 0 && `, ${span(length)}`}</small>
      <strong title=${nodeName}>${nodeName}</strong>
      <span title=${asked}>${asked}</span>
    </div>
    ${step && takesInput(node) && html`<${Outcome} step=${step} />`}
    ${note && html`<p class="node-note">${note}</p>`}
  </div>`;
}
