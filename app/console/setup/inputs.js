// Inputs: the MQTT topics of devices that do not use LoRaWAN.
import { useState } from "preact/hooks";
import { omitEmpty, useListEditor } from "../notifications/list-editor.js";
import { getVersion, useLoad } from "../shared/api.js";
import { Action, Field } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Loaded, Section, Table } from "../shared/parts.js";
import { Select, SelectField } from "./fields.js";

const PRESETS = {
  zigbee2mqtt: { label: "Zigbee2MQTT", topic: "zigbee2mqtt/{sensor}" },
  esphome: { label: "ESPHome", topic: "{sensor}/sensor/{metric}/state" },
  tasmota: { label: "Tasmota", topic: "tele/{sensor}/SENSOR" },
  "": { label: "Other MQTT devices", topic: "plant/{sensor}/{metric}" },
};

function InputFields({ input = { preset: "zigbee2mqtt" }, brokers, profiles }) {
  const [preset, setPreset] = useState(input.preset ?? "");
  const presetChoices = Object.entries(PRESETS).map(([key, { label }]) => [key, label]);
  return html`
    <${Field} label="Kind of device">
      <${Select} name="preset" choices=${presetChoices} value=${preset} onValue=${setPreset} />
    <//>
    <${Field}
      label=${preset ? "Topic (optional)" : "Topic"}
      hint="Write {sensor} where the topic names the device, and {metric} where it names the quantity, if it does."
    >
      <input name="topic" required=${!preset} placeholder=${PRESETS[preset].topic} defaultValue=${input.topic} />
    <//>
    <${SelectField}
      label="Broker"
      name="buildingId"
      defaultValue=${input.buildingId}
      choices=${[["", "Automatic"], ...brokers.map((it) => [it.buildingId, `${it.serverName} (building ${it.buildingId})`])]}
    />
    <${SelectField}
      label="Device profile"
      name="profile"
      defaultValue=${input.profile}
      choices=${[["", "None"], ...Object.keys(profiles).map((name) => [name, name])]}
    />
  `;
}

function InputList({ inputs, brokers, profiles }) {
  const { saveItems, editItem } = useListEditor({
    path: "site/inputs",
    title: "Input",
    items: inputs,
    version: getVersion(inputs),
    renderFields: (input) => html`<${InputFields} ...${{ input, brokers, profiles }} />`,
    parseItem: (values) =>
      omitEmpty({ ...values, topic: values.topic.trim(), buildingId: Number(values.buildingId) }),
    addItem: (items, input) => [...items, input],
  });
  function renderRow(input, index) {
    const preset = PRESETS[input.preset ?? ""];
    return html`<tr key=${JSON.stringify(input)}>
      <td><strong>${preset.label}</strong><small>${input.profile && `Profile ${input.profile}`}</small></td>
      <td><code>${input.topic ?? preset.topic}</code><small>${input.buildingId && `Building ${input.buildingId}`}</small></td>
      <td class="actions">
        <button onClick=${() => editItem(index)}>Edit</button>
        <${Action}
          class="quiet"
          ask="Delete this input? Its sensors are then not read."
          run=${() => saveItems(inputs.toSpliced(index, 1))}
        >
          Delete
        <//>
      </td>
    </tr>`;
  }
  return html`
    <div class="heading">
      <p class="muted grow">
        LoRaWAN sensors need no input. Add one for Zigbee2MQTT, ESPHome, Tasmota or other devices on your broker.
      </p>
      <button onClick=${() => editItem()}>Add an input</button>
    </div>
    ${inputs.length > 0 && html`<${Table} columns=${["Devices", "Topic", ""]}>${inputs.map(renderRow)}<//>`}
  `;
}

export function Inputs() {
  const load = useLoad(["site/inputs", "site/brokers", "site/profiles"], 30);
  const renderInputs = ([inputs, brokers, profiles]) =>
    html`<${InputList} ...${{ inputs, brokers, profiles }} />`;
  return html`<${Section} title="Inputs"><${Loaded} load=${load}>${renderInputs}<//><//>`;
}
