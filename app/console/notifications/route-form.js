// The form of one notification route.
import { SEVERITY_LABELS } from "../alarms/labels.js";
import { words } from "../shared/format.js";
import { Field, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import {
  Checkbox,
  Checkboxes,
  CheckboxesField,
  listRoomChoices,
  RowsField,
  splitList,
} from "../shared/list-fields.js";
import { omitEmpty } from "./list-editor.js";

export const TEXT_FILTER_LABELS = {
  roomTags: "Room tags",
  sensorTags: "Sensor tags",
  buildings: "Building ids",
  factories: "Factories",
};
const CHOICE_FILTERS = ["severity", "rooms", "types", "flows", "schedules"];
const ALARM_TYPES = [
  "COMFORT_LIMIT_EXCEEDED",
  "VENTILATION_RECOMMEND",
  "SENSOR_SILENT",
  "SENSOR_ANOMALY",
  "SENSOR_SPIKE",
  "SENSOR_STUCK",
  "SENSOR_DISAGREEMENT",
  "METRIC_STALE",
  "BUILDING_SILENT",
  "BROKER_UNREACHABLE",
  "FACTORY_RISK",
  "RECEIVER_FAILING",
];
const DAYS = "WEEKDAYS WEEKEND HOLIDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY";
const DAY_LABELS = Object.fromEntries(DAYS.split(" ").map((day) => [day, words(day)]));
const NEW_SCHEDULE = { dayOfWeek: "WEEKDAYS", startTime: "08:00", endTime: "18:00" };

export function parseRoute(values) {
  const match = omitEmpty({
    ...Object.fromEntries(CHOICE_FILTERS.map((name) => [name, JSON.parse(values[name])])),
    ...Object.fromEntries(
      Object.keys(TEXT_FILTER_LABELS).map((name) => [name, splitList(values[name])]),
    ),
  });
  const receivers = JSON.parse(values.receivers);
  if (!receivers.length && !values.dropsAlarms) {
    throw new Error("choose a receiver, or tick “Tell nobody”");
  }
  if (receivers.length && values.dropsAlarms) {
    throw new Error("untick either the receivers or “Tell nobody”");
  }
  const optionalFields = omitEmpty({
    continue: Boolean(values.continue),
    groupWait: values.groupWait.trim(),
    repeatAfter: values.repeatAfter.trim(),
    digestAt: values.digestAt,
    escalate: JSON.parse(values.escalate),
  });
  return { match, receivers, ...optionalFields };
}

function renderSchedule(schedule, updateRow) {
  const renderTime = (name, label) => html`<${Field} label=${label}>
    <input placeholder="hh:mm" value=${schedule[name]} onInput=${(event) => updateRow({ [name]: event.target.value })} />
  <//>`;
  return html`
    <${Field} label="Days">
      <select onInput=${(event) => updateRow({ dayOfWeek: event.target.value })}>
        ${options(DAY_LABELS, schedule.dayOfWeek)}
      </select>
    <//>
    <div class="pair">${renderTime("startTime", "From")}${renderTime("endTime", "Until")}</div>
  `;
}

function MatchFields({ match, site: { rooms, flowChoices, timezone } }) {
  const renderChoices = (name, label, choices) =>
    html`<${CheckboxesField} ...${{ name, label, choices }} defaultValue=${match[name]} />`;
  const renderTextFilter = ([name, label]) => html`<${Field} label=${label}>
    <input name=${name} placeholder="Separated by commas" defaultValue=${match[name]?.join(", ")} />
  <//>`;
  return html`
    <p class="muted">A filter with nothing chosen matches every alarm.</p>
    ${renderChoices("severity", "Severity", Object.entries(SEVERITY_LABELS))}
    <details class="card" open=${Object.keys(match).some((name) => name !== "severity") || undefined}>
      <summary>More filters</summary>
      <div class="stack">
        ${renderChoices("rooms", "Rooms", listRoomChoices(rooms))}
        ${renderChoices("flows", "Rules and flows", flowChoices)}
        ${renderChoices(
          "types",
          "Kinds of alarm",
          ALARM_TYPES.map((type) => [type, words(type)]),
        )}
        <div class="pair">${Object.entries(TEXT_FILTER_LABELS).map(renderTextFilter)}</div>
        <${RowsField} name="schedules" noun="time range" defaultValue=${match.schedules} newRow=${NEW_SCHEDULE} renderRow=${renderSchedule} />
        <small>Times are in the site's time zone, ${timezone}.</small>
      </div>
    </details>
  `;
}

export function RouteFields({ route = {}, site }) {
  const receiverChoices = site.receiverNames.map((name) => [name, name]);
  const renderEscalation = ({ after, receivers }, updateRow) => html`
    <${Field} label="If not acknowledged within" hint="Such as 15m or 2h.">
      <input required value=${after} onInput=${(event) => updateRow({ after: event.target.value })} />
    <//>
    <${Checkboxes} label="Also tell" choices=${receiverChoices} selected=${receivers} onChange=${(receivers) => updateRow({ receivers })} />
  `;
  return html`
    <${MatchFields} match=${route.match ?? {}} site=${site} />
    <${CheckboxesField} name="receivers" label="Tell" choices=${receiverChoices} defaultValue=${route.receivers} />
    <${Checkbox} name="dropsAlarms" label="Tell nobody" defaultChecked=${route.receivers?.length === 0} />
    <${RowsField} name="escalate" noun="escalation" defaultValue=${route.escalate} newRow=${{ after: "15m", receivers: [] }} renderRow=${renderEscalation} />
    <details class="card">
      <summary>Timing</summary>
      <div class="stack">
        <${Field} label="Remind every" hint="Such as 30m or 12h, or never. If empty: 1h for critical alarms, 12h for warnings.">
          <input name="repeatAfter" defaultValue=${route.repeatAfter} />
        <//>
        <${Field} label="Collect similar alarms for" hint="If empty: 30s, and no delay for critical alarms.">
          <input name="groupWait" defaultValue=${route.groupWait} />
        <//>
        <${Field} label="Only one message a day, at">
          <input name="digestAt" type="time" defaultValue=${route.digestAt} />
        <//>
      </div>
    </details>
    <${Checkbox} name="continue" label="Also try the routes below" defaultChecked=${route.continue} />
  `;
}
