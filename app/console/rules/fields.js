// The fields of a rule's form.
import { SEVERITY_LABELS } from "../alarms/labels.js";
import { Schedules } from "../editor/schedules.js";
import { SENSORS_PATH } from "../sensors/forms.js";
import { buildTagsHint, listTags, Parameters, Select } from "../setup/fields.js";
import { useLoad } from "../shared/api.js";
import { Field } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Checkbox, Checkboxes, listRoomChoices } from "../shared/list-fields.js";
import { Conditions } from "./conditions.js";
import { RULE_LABELS } from "./draft.js";

const SEVERITY_CHOICES = [["", "Automatic"], ...Object.entries(SEVERITY_LABELS)];
const SCOPE_CHOICES = [
  ["", "Automatic"],
  ["sensor", "Each sensor"],
  ["room", "Each room"],
];

export function RuleFields({ draft, updateDraft, rooms }) {
  const sensors = useLoad(SENSORS_PATH).data ?? [];
  /** Renders the text field for the API field `name`, whose text is `draft[key]`. */
  const renderText = (name, { key = name, label = RULE_LABELS[name], hint, ...attributes }) =>
    html`<${Field} label=${label} hint=${hint}>
      <input
        name=${name}
        autocomplete="off"
        value=${draft[key]}
        onInput=${(event) => updateDraft({ [key]: event.target.value })}
        ...${attributes}
      />
    <//>`;
  const renderSelect = (key, label, choices) => html`<${Field} label=${label}>
    <${Select} choices=${choices} value=${draft[key]} onValue=${(value) => updateDraft({ [key]: value })} />
  <//>`;
  return html`
    <div class="card stack">
      <h2>When</h2>
      <${Conditions} conditions=${draft.conditions} onChange=${(conditions) => updateDraft({ conditions })} />
      <div class="field-grid">
        ${renderText("for", { key: "duration", hint: "For the last condition, such as 10 min. Empty: at once." })}
        ${renderText("within", { hint: "Such as 1 h. Empty: without a break." })}
        ${renderText("clearAt", { hint: "The limit while its alarm is open. Empty: the same limit." })}
      </div>
      <${Parameters} rows=${draft.parameters} onChange=${(parameters) => updateDraft({ parameters })} />
      <small>A parameter is a limit that each <a href="#/setup/rooms">room</a> can override.</small>
    </div>
    <div class="card stack">
      <h2>Where</h2>
      <small>With no tag and no room chosen, it runs in every room, future ones too.</small>
      <div class="field-grid">
        ${renderText("roomTags", { hint: buildTagsHint(listTags(rooms)) })}
        ${renderText("sensorTags", { hint: buildTagsHint(listTags(sensors)) })}
      </div>
      <${Checkboxes}
        label="Single rooms"
        choices=${listRoomChoices(rooms)}
        selected=${draft.rooms}
        onChange=${(roomIds) => updateDraft({ rooms: roomIds })}
      />
      <div class="stack tight rule-schedule">
        <${Schedules} schedules=${draft.schedules} set=${(schedules) => updateDraft({ schedules })} />
      </div>
    </div>
    <div class="card stack">
      <h2>Alarm</h2>
      ${renderText("title", { hint: "What people are told.", required: true, maxlength: 255 })}
      <div class="field-grid">
        ${renderSelect("severity", "Severity", SEVERITY_CHOICES)}
        ${renderSelect("scope", "One alarm for", SCOPE_CHOICES)}
        ${renderText("cooldown", { required: true })}
      </div>
      ${renderText("description", { label: "Note (optional)", maxlength: 255 })}
      <${Checkbox}
        label="Switched on"
        checked=${draft.isActive}
        onChange=${(event) => updateDraft({ isActive: event.target.checked })}
      />
    </div>
  `;
}
