// Planned mutes, and the rooms and sensors that are muted from now on.
import { CurrentMutes } from "../alarms/page.js";
import { getVersion, useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { Action, Field } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Checkbox, CheckboxesField, listRoomChoices, splitList } from "../shared/list-fields.js";
import { Badge, Empty, Loaded, Section } from "../shared/parts.js";
import { formatSiteTime } from "../shared/site-time.js";
import { omitEmpty, useListEditor } from "./list-editor.js";

const HAS_OFFSET = /(Z|[+-]\d\d:\d\d)$/;

/** Returns `isoTime` as a `datetime-local` value. Without an offset it is already in `timezone`. */
function toSiteTime(isoTime = "", timezone) {
  return HAS_OFFSET.test(isoTime)
    ? formatSiteTime(new Date(isoTime), timezone)
    : isoTime.slice(0, 16);
}

function parseMute(values, mute = {}, timezone) {
  // An unchanged time keeps its offset, which identifies it in the repeated hour of autumn.
  const parseTime = (name) =>
    values[name] === toSiteTime(mute[name], timezone) ? mute[name] : values[name];
  if (values.until <= values.from) throw new Error("“Until” must be after “From”");
  if (!mute.until && values.until <= formatSiteTime(new Date(), timezone)) {
    throw new Error("“Until” must be in the future");
  }
  return omitEmpty({
    rooms: JSON.parse(values.rooms),
    sensors: JSON.parse(values.sensors),
    buildings: splitList(values.buildings),
    factories: splitList(values.factories),
    from: parseTime("from"),
    until: parseTime("until"),
    includeCritical: Boolean(values.includeCritical),
    comment: values.comment.trim(),
  });
}

const MuteFields = ({ mute = {}, roomChoices, sensorChoices, timezone }) => html`
  <${Field} label="Reason (optional)"><input name="comment" defaultValue=${mute.comment} /><//>
  <${Field} label="From" hint="In the site's time zone, ${timezone}. If empty, at once.">
    <input name="from" type="datetime-local" defaultValue=${toSiteTime(mute.from, timezone)} />
  <//>
  <${Field} label="Until">
    <input name="until" type="datetime-local" required defaultValue=${toSiteTime(mute.until, timezone)} />
  <//>
  <${CheckboxesField} name="rooms" label="Rooms" choices=${roomChoices} defaultValue=${mute.rooms} />
  <details class="card">
    <summary>Sensors, buildings and factories</summary>
    <div class="stack">
      <${CheckboxesField} name="sensors" label="Sensors" choices=${sensorChoices} defaultValue=${mute.sensors} />
      <small>A sensor's mute always covers its critical alarms.</small>
      <div class="pair">
        <${Field} label="Building ids"><input name="buildings" defaultValue=${mute.buildings?.join(", ")} /><//>
        <${Field} label="Factories"><input name="factories" defaultValue=${mute.factories?.join(", ")} /><//>
      </div>
    </div>
  </details>
  <${Checkbox} name="includeCritical" label="Mute critical alarms too" defaultChecked=${mute.includeCritical} />
`;

function describeSubjects({ rooms = [], sensors = [], buildings = [], factories = [] }, site) {
  return [
    ...rooms.map((roomId) => new Map(site.roomChoices).get(roomId) ?? `Room ${roomId}`),
    ...sensors.map((devEui) => new Map(site.sensorChoices).get(devEui) ?? devEui),
    ...buildings.map((buildingId) => `Building ${buildingId}`),
    ...factories,
  ].join(", ");
}

function MutePeriod({ mute, timezone }) {
  const [from, until] = [mute.from, mute.until].map((time) => toSiteTime(time, timezone));
  const now = formatSiteTime(new Date(), timezone);
  let badge = html`<${Badge} tone="warn">Active<//>`;
  if (now < from) badge = html`<${Badge}>Planned<//>`;
  if (now >= until) badge = html`<${Badge}>Ended<//>`;
  const period = `${from && `${from} `}until ${until}`.replaceAll("T", " ");
  const coversCritical = mute.includeCritical || mute.sensors?.length > 0;
  return html`<p class="muted">${badge} ${period} (${timezone})${coversCritical && ", critical alarms too"}</p>`;
}

function PlannedMutes({ mutes, site }) {
  const { saveItems, editItem } = useListEditor({
    path: "site/mutes/planned",
    title: "Planned mute",
    items: mutes,
    version: getVersion(mutes),
    renderFields: (mute) => html`<${MuteFields} mute=${mute} ...${site} />`,
    parseItem: (values, mute) => parseMute(values, mute, site.timezone),
    addItem: (items, mute) => [...items, mute],
  });
  const renderMute = ([index, mute]) => html`<li>
    <div class="grow">
      <strong>${describeSubjects(mute, site)}</strong> ${mute.comment}
      <${MutePeriod} mute=${mute} timezone=${site.timezone} />
    </div>
    <div class="row">
      <button onClick=${() => editItem(index)}>Edit</button>
      <${Action} class="quiet" ask="Delete this mute?" run=${() => saveItems(mutes.toSpliced(index, 1))}>Delete<//>
    </div>
  </li>`;
  const addButton = html`<button class="primary" onClick=${() => editItem()}>Plan a mute</button>`;
  return html`<${Section} title="Planned mutes" actions=${addButton}>
    ${
      mutes.length
        ? html`<ul class="card list">${renderRows([...mutes.entries()], ([index]) => index, renderMute, "li")}</ul>`
        : html`<${Empty} title="No mute is planned">
          Plan one for maintenance. Alarms are still recorded, and those still open at its end are sent.
        <//>`
    }
  <//>`;
}

function renderMutes([mutes, rooms, sensors, { timezone }]) {
  const site = {
    timezone,
    roomChoices: listRoomChoices(rooms),
    sensorChoices: sensors.map(({ devEui, name, deviceName }) => [
      devEui,
      name ?? deviceName ?? devEui,
    ]),
  };
  return html`
    <${PlannedMutes} mutes=${mutes} site=${site} />
    <${CurrentMutes} roomNames=${Object.fromEntries(site.roomChoices)} />
  `;
}

export function Mutes() {
  const load = useLoad(
    ["site/mutes/planned", "site/rooms", "site/sensors?limit=10000", "site/settings"],
    60,
  );
  return html`<${Loaded} load=${load}>${renderMutes}<//>`;
}
