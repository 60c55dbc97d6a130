// The panel beside the canvas: the settings and connections of the selected node.
import { useRef } from "preact/hooks";
import { Field } from "../shared/forms.js";
import { html } from "../shared/html.js";
import * as drafts from "./draft.js";
import { describeFault } from "./faults.js";
import { ConfigFields } from "./fields.js";

function Connections({ draft, node, edit }) {
  const [branch, target] = [useRef(), useRef()];
  const leaving = draft.connections.filter((link) => link.sourceNodeId === node.nodeId);
  const targets = draft.nodes.filter((other) => other !== node && drafts.takesInput(other));
  const add = () =>
    edit(drafts.connect, {
      sourceNodeId: node.nodeId,
      targetNodeId: Number(target.current.value),
      branchType: branch.current.value,
    });
  const row = (link) => {
    const text = `${link.branchType} → ${drafts.findNode(draft, link.targetNodeId).nodeName}`;
    const remove = () => edit(drafts.disconnect, drafts.keyOf(link));
    return html`<li key=${drafts.keyOf(link)}>
      <span>${text}</span>
      <button class="quiet" aria-label="Remove ${text}" onClick=${remove}>✕</button>
    </li>`;
  };
  return html`
    <h3>Leads to</h3>
    ${leaving.length > 0 && html`<ul class="list">${leaving.map(row)}</ul>`}
    ${
      targets.length
        ? html`<div class="row inline">
          <select aria-label="Branch" ref=${branch}>
            ${drafts.branchesOf(node).map((name) => html`<option>${name}</option>`)}
          </select>
          <select aria-label="Next node" class="grow" ref=${target}>
            ${targets.map((it) => html`<option value=${it.nodeId}>${it.nodeName}</option>`)}
          </select>
          <button onClick=${add}>Connect</button>
        </div>`
        : html`<p class="muted">Add a node for this one to lead to.</p>`
    }
  `;
}

export function NodePanel({ draft, node, schema, faults, edit, select }) {
  const { nodeId } = node;
  const own = faults.filter((fault) => fault.nodeId === nodeId);
  const set = (name, value) => {
    const unit = name === "measurementType" && { unit: drafts.unitFor(value) };
    edit(drafts.configure, nodeId, { [name]: value, ...unit });
  };
  const rename = (event) => edit(drafts.rename, nodeId, event.target.value);
  return html`
    <div class="heading">
      <h2>${drafts.typeName(node.nodeType)}</h2>
      <button class="quiet" onClick=${() => select()}>Flow settings</button>
    </div>
    <p class="muted">${schema.description}</p>
    ${own
      .filter((fault) => !fault.field?.startsWith("nodeConfig."))
      .map((fault) => html`<p class="fault">${describeFault(fault)}</p>`)}
    <${Field} label="Node name"><input value=${node.nodeName} maxlength="50" onInput=${rename} /><//>
    <${ConfigFields} schema=${schema} config=${node.nodeConfig} parameters=${draft.parameters} faults=${own} set=${set} />
    ${
      drafts.branchesOf(node).length > 0 &&
      html`<${Connections} draft=${draft} node=${node} edit=${edit} />`
    }
    ${
      drafts.takesInput(node) &&
      html`<button class="danger" onClick=${() => edit(drafts.removeNode, nodeId)}>Delete node</button>`
    }
  `;
}
