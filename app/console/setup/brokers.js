// The MQTT broker of each building.
import { change, useLoad } from "../shared/api.js";
import { words } from "../shared/format.js";
import { Action, Field, FormButton, NumberInput, numberOrNull } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Badge, Empty, Loaded, Section, Table } from "../shared/parts.js";

const TONES = { connected: "good", down: "bad" };
const USUAL = { serverName: "main", topics: ["application/#", "v3/+/devices/+/up", "aegis/+/+"] };

const bodyOf = ({ topics, username, password, ...rest }) => ({
  ...rest,
  username: username || null,
  password: password || null,
  topic: topics
    .split("\n")
    .map((topic) => topic.trim())
    .filter(Boolean),
});

const Fields = ({ serverName, brokerUrl, username, hasPassword, topics }) => html`
  <${Field} label="Address" hint="mqtt://, mqtts://, ws:// or wss://. It is tried before it is saved.">
    <input name="brokerUrl" required placeholder="mqtt://host:1883" defaultValue=${brokerUrl} />
  <//>
  <div class="pair">
    <${Field} label="User"><input name="username" autocomplete="off" defaultValue=${username} /><//>
    <${Field} label="Password" hint=${hasPassword ? "Leave it empty to keep it, unless the address changes." : null}>
      <input name="password" type="password" autocomplete="new-password" />
    <//>
  </div>
  <${Field} label="Topics" hint="One filter a line.">
    <textarea name="topics" rows="3" required defaultValue=${topics.join("\n")} />
  <//>
  <${Field} label="Name"><input name="serverName" required defaultValue=${serverName} /><//>
`;

function Broker({ broker }) {
  const { buildingId, enabled, state } = broker;
  const path = `processing/mqtt/building/${buildingId}`;
  const submit = (values, version) => change("PUT", path, bodyOf(values), { version });
  return html`<tr>
    <td><strong>${broker.serverName}</strong><small>Building ${buildingId}</small></td>
    <td><code>${broker.brokerUrl}</code><small>${broker.topics.join(", ")}</small></td>
    <td><${Badge} tone=${TONES[state]}>${words(state)}<//><small>${broker.error}</small></td>
    <td class="actions">
      <${FormButton} label="Edit" title="Edit the broker" version=${broker.version} submit=${submit}>
        <${Fields} ...${broker} />
      <//>
      <${Action} run=${() => change("PATCH", `site/brokers/${buildingId}`, { enabled: !enabled })}>
        ${enabled ? "Disable" : "Enable"}
      <//>
      <${Action}
        class="quiet"
        ask="Delete this broker of building ${buildingId}? Its sensors without a room are deleted with it."
        run=${() => change("DELETE", path)}
      >
        Delete
      <//>
    </td>
  </tr>`;
}

export function Brokers() {
  const load = useLoad("site/brokers", 3);
  const next = Math.max(0, ...(load.data ?? []).map((broker) => broker.buildingId)) + 1;
  const add = html`<${FormButton}
    class="primary"
    label="Add a broker"
    title="Add a broker"
    action="Connect"
    submit=${(values) => change("POST", "processing/mqtt", { ...bodyOf(values), buildingId: numberOrNull(values.buildingId) })}
  >
    <${Fields} ...${USUAL} />
    <${Field} label="Building id" hint="A building has one broker.">
      <${NumberInput} name="buildingId" integer min=${1} required defaultValue=${next} />
    <//>
  <//>`;
  const content = (brokers) =>
    brokers.length
      ? html`<${Table} columns=${["Name", "Address", "State", ""]}>
            ${brokers.map((broker) => html`<${Broker} key=${broker.id} broker=${broker} />`)}
          <//>
          <p class="muted">Next, <a href="#/setup/sensors">watch the sensors appear</a>.</p>`
      : html`<${Empty} title="No broker yet">Add the MQTT broker that your network server publishes to.<//>`;
  return html`<${Section} title="Brokers" actions=${add}><${Loaded} load=${load}>${content}<//><//>`;
}
