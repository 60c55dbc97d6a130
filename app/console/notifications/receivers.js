// The receivers of notifications, and test messages to them.
import { useState } from "preact/hooks";
import { call, change, getVersion, useLoad } from "../shared/api.js";
import { translateMessage } from "../shared/errors.js";
import { sentence } from "../shared/format.js";
import { Action, Field, FormButton, NumberInput, numberOrNull, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { CheckboxesField } from "../shared/list-fields.js";
import { Badge, Loaded, Section, Table } from "../shared/parts.js";
import { CHANNELS } from "./channels.js";
import { saveTestResult } from "./test-results.js";

const REASON_CHOICES = [
  ["reminder", "Reminders"],
  ["escalation", "Escalations"],
  ["acknowledged", "Acknowledgements"],
];
const CHANNEL_LABELS = Object.fromEntries(
  Object.entries(CHANNELS).map(([key, { label }]) => [key, label]),
);

const getReceiverPath = (name) => `site/notifications/receivers/${encodeURIComponent(name)}`;
const describeFailure = (error) => sentence(translateMessage(error ?? ""));

/** Returns the request body for form `values`. Fields that the form hides keep `receiver`'s values. */
function buildReceiverBody(values, receiver = {}) {
  const channel = CHANNELS[values.channel];
  const keptFields = channel && values.channel !== "webhook" ? {} : receiver;
  return {
    url: channel ? channel.buildUrl(values) : receiver.url,
    secret: values.secret || keptFields.secret,
    reasons: values.reasons ? JSON.parse(values.reasons) : keptFields.reasons,
    perMinute: numberOrNull(values.perMinute),
  };
}

function ReceiverFields({ receiver }) {
  const channelLabels = {
    ...(receiver && { unchanged: "Keep the current address" }),
    ...CHANNEL_LABELS,
  };
  const [channel, setChannel] = useState(Object.keys(channelLabels)[0]);
  const isWebhook = channel === "webhook" || (channel === "unchanged" && receiver.isWebhook);
  return html`
    <${Field} label="Channel" hint="A saved address is secret, and is not shown again.">
      <select name="channel" onInput=${(event) => setChannel(event.target.value)}>
        ${options(channelLabels, channel)}
      </select>
    <//>
    <div class="stack" key=${channel}>${CHANNELS[channel]?.renderFields()}</div>
    ${
      isWebhook &&
      html`<${Field} label="Signing secret (optional)" hint=${receiver?.secret && "Leave it empty to keep it."}>
          <input name="secret" type="password" autocomplete="new-password" />
        <//>
        <${CheckboxesField} name="reasons" label="Also send" choices=${REASON_CHOICES} defaultValue=${receiver?.reasons} />`
    }
    <${Field} label="Most messages a minute (optional)">
      <${NumberInput} name="perMinute" min=${0} defaultValue=${receiver?.perMinute} />
    <//>
  `;
}

function ReceiverStatus({ receiver: { up, error }, testResult }) {
  if (testResult) {
    return testResult.ok
      ? html`<${Badge} tone="good">Test message sent<//><small>Check that it arrived.</small>`
      : html`<${Badge} tone="bad">Test failed<//><small>${describeFailure(testResult.error)}</small>`;
  }
  if (up === false)
    return html`<${Badge} tone="bad">Failing<//><small>${describeFailure(error)}</small>`;
  return html`<${Badge}>${up ? "No failure so far" : "State unknown"}<//>`;
}

function ReceiverRow({ receiver }) {
  const { name, source, up } = receiver;
  const path = getReceiverPath(name);
  const [test, setTest] = useState();
  // A test result is outdated once the receiver is edited or its delivery state changes.
  const stateKey = JSON.stringify([receiver.version, up]);
  async function sendTestMessage() {
    setTest();
    const result = await call("POST", `${path}/test`);
    setTest({ stateKey, result });
    saveTestResult(receiver, result);
  }
  const submit = (values, version) =>
    change("PUT", path, buildReceiverBody(values, receiver), { version });
  return html`<tr>
    <td>
      <strong>${name}</strong>
      ${source === "environment" && html`<small>Set in the server's settings; routes do not apply</small>`}
    </td>
    <td aria-live="polite">
      <${ReceiverStatus} receiver=${receiver} testResult=${test?.stateKey === stateKey && test.result} />
    </td>
    <td class="actions">
      <${Action} run=${sendTestMessage}>Send a test<//>
      ${
        source === "site" &&
        html`<${FormButton} label="Edit" title="Edit “${name}”" version=${getVersion(receiver)} submit=${submit}>
            <${ReceiverFields} receiver=${receiver} />
          <//>
          <${Action} class="quiet" ask="Delete “${name}”? It gets no further alarms." run=${() => change("DELETE", path)}>
            Delete
          <//>`
      }
    </td>
  </tr>`;
}

function renderReceivers({ receivers }) {
  if (!receivers.length) {
    return html`<p class="notice warn">Nobody is told of alarms. Add a receiver, then send it a test.</p>`;
  }
  return html`<${Table} columns=${["Name", "State", ""]}>
    ${receivers.map((receiver) => html`<${ReceiverRow} key=${receiver.name} receiver=${receiver} />`)}
  <//>`;
}

export function Receivers() {
  const load = useLoad("site/notifications", 5);
  async function addReceiver(values) {
    const name = values.name.trim();
    if (/^\.*$|\//.test(name)) throw new Error("the name needs a letter or digit, and no “/”");
    const { receivers } = await call("GET", "site/notifications");
    if (receivers.some((receiver) => receiver.name === name)) {
      throw new Error(`there is already a receiver named “${name}”`);
    }
    await change("PUT", getReceiverPath(name), buildReceiverBody(values));
  }
  const addButton = html`<${FormButton} class="primary" label="Add a receiver" title="Add a receiver" submit=${addReceiver}>
    <${Field} label="Name" hint="Who it is, such as facilities or manager."><input name="name" required /><//>
    <${ReceiverFields} />
  <//>`;
  return html`<${Section} title="Receivers" actions=${addButton}>
    <${Loaded} load=${load}>${renderReceivers}<//>
  <//>`;
}
