// The flows and rules of a room, and the templates that fit its sensors.
import { call, change, useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Section } from "../shared/parts.js";
import { useIsAdmin } from "../shared/session.js";
import { Verdict } from "../shared/trace.js";

function FlowActions({ path, flow: { flowId, flowName, verdict } }) {
  const isOff = verdict === "inactive";
  async function toggleFlow() {
    const flows = await call("GET", "site/flows");
    const roomCount = flows.find((flow) => flow.flowId === flowId)?.roomIds.length;
    if (roomCount > 1 && !confirm(`This switches “${flowName}” in all its ${roomCount} rooms.`))
      return;
    await change("PATCH", `rule/${path}/active`, { isActive: isOff });
  }
  return html`<div class="row">
    <${Action} run=${toggleFlow}>${isOff ? "Switch on" : "Switch off"}<//>
    <${Action}
      class="quiet"
      ask="Remove “${flowName}” from this room? If it runs in no other, it is deleted."
      run=${() => change("DELETE", `rule/${path}`)}
    >
      Remove
    <//>
  </div>`;
}

/** A rule, or a flow that selects the room by a tag, has no `flowId`. */
function Flow({ roomId, flow, isVerified }) {
  const { flowId, flowKey, flowName, description, verdict, summary } = flow;
  const isAdmin = useIsAdmin();
  const path = flowId
    ? `rooms/${roomId}/flows/${flowId}`
    : `rules/edit/${encodeURIComponent(flowKey)}`;
  const name = html`<strong>${flowName}</strong>`;
  return html`<li aria-label=${flowName}>
    <div class="grow">
      ${isAdmin ? html`<a href="#/${path}">${name}</a>` : name}${" "}
      <${Verdict} ...${{ verdict, isVerified }} />
      ${description && html`<p>${description}</p>`}
      <p class="muted">${summary}</p>
    </div>
    ${isAdmin && flowId && html`<${FlowActions} ...${{ path, flow }} />`}
  </li>`;
}

function Templates({ roomId }) {
  const { data } = useLoad(`rule/rooms/${roomId}/flow-templates`, 15);
  if (!data?.roomTemplateResponseList.length) return null;
  const renderTemplate = ({ templateId, templateName, description }) =>
    html`<a class="button" href="#/rooms/${roomId}/flows/new/${templateId}" title=${description}>${templateName}</a>`;
  return html`<div class="row" role="group" aria-label="Templates">
    <span class="muted">Start from a template that fits these sensors:</span>
    ${data.roomTemplateResponseList.map(renderTemplate)}
  </div>`;
}

export function Flows({ room: { roomId, flows, rules }, isVerified }) {
  const isAdmin = useIsAdmin();
  const newFlowUrl = `#/rooms/${roomId}/flows/new`;
  const entries = [...flows, ...rules];
  const renderFlow = (flow) => html`<${Flow} ...${{ roomId, flow, isVerified }} />`;
  const actions = isAdmin && html`<a class="button primary" href=${newFlowUrl}>New flow</a>`;
  return html`<${Section} title="Flows" actions=${actions}>
    ${
      entries.length
        ? html`<ul class="card list">${renderRows(entries, (flow) => flow.flowKey, renderFlow, "li")}</ul>`
        : html`<${Empty} title="No flow watches this room">
          ${isAdmin && html`<a href=${newFlowUrl}>Draw one</a> or <a href="#/setup/rules">add a rule</a> to get alerts.`}
        <//>`
    }
    ${isAdmin && html`<${Templates} roomId=${roomId} />`}
  <//>`;
}
