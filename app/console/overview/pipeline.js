// Whether readings are being processed, and the state of each component.
import { renderRows } from "../shared/boundary.js";
import { count, exact, words } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Ago, Badge, Table } from "../shared/parts.js";
import { useIsAdmin } from "../shared/session.js";

const STATUSES = {
  ok: ["Running", "good"],
  degraded: ["Degraded", "warn"],
  unready: ["Not ready", "bad"],
  stalled: ["Stalled", "bad"],
};
const COMPONENT_LABELS = {
  agents: "Processing",
  broker: "Broker of building",
  "broker-settings": "Broker settings of building",
  progress: "Progress of",
  sink: "Output",
  store: "Settings database",
};

function describeComponent(name) {
  const [kind, ...rest] = name.split(":");
  return `${COMPONENT_LABELS[kind] ?? words(kind)} ${rest.join(":")}`.trim();
}

/** This worker may be healthy while another has stopped, so "Running" also needs progress. */
function describeStatus({ status, isProgressing, down }) {
  if (isProgressing || !["ok", "degraded"].includes(status)) return STATUSES[status];
  return down.some((name) => name.startsWith("progress:"))
    ? ["Not processing", "bad"]
    : ["Not verified", "warn"];
}

function Details({ components, records, lag }) {
  const formatCount = (value) => value !== undefined && exact(value);
  const renderRow = ({ name, up, since, error }) => html`<tr>
    <td>${describeComponent(name)}</td>
    <td><${Badge} tone=${up ? "good" : "bad"}>${up ? "Up" : "Down"}<//> ${error}</td>
    <td><${Ago} at=${since} /></td>
    <td>${formatCount(records[name])}</td>
    <td>${formatCount(lag[name.replace("progress:", "").replace(":", "-")])}</td>
  </tr>`;
  const downFirst = components.toSorted((a, b) => a.up - b.up);
  return html`<${Table} columns=${["Component", "State", "Since", "Handled", "Waiting"]}>
    ${renderRows(downFirst, ({ name }) => name, renderRow, "tr")}
  <//>`;
}

export function Pipeline({ health, hasFailed }) {
  const isAdmin = useIsAdmin();
  const [label, tone] = health ? describeStatus(health) : ["Unknown", hasFailed ? "warn" : ""];
  const waitingCount = Object.values(health?.lag ?? {}).reduce((sum, lag) => sum + lag, 0);
  return html`
    <details class="card" role="group" aria-label="Pipeline">
      <summary>
        <strong>Pipeline</strong>
        <${Badge} tone=${tone}>${label}<//>
        ${
          health?.down.length > 0 &&
          html`<span class="fault">Down: ${health.down.map(describeComponent).join(", ")}</span>`
        }
        ${health?.isProgressing && html`<span class="muted">${count(waitingCount, "record")} waiting</span>`}
      </summary>
      ${health && html`<${Details} ...${health} />`}
    </details>
    ${
      health?.warnings.length > 0 &&
      html`<p class="notice warn">
        Nobody is told about alarms, because the site has no receiver.
        ${isAdmin && html` <a href="#/notifications">Add a receiver</a>`}
      </p>`
    }
  `;
}
