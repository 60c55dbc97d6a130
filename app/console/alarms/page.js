// The site's alarms with their filters, and the current mutes.
import { useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Page, Section } from "../shared/parts.js";
import { buildQuery } from "../shared/query.js";
import { AlarmDetailPage } from "./detail.js";
import { SEVERITY_LABELS } from "./labels.js";
import { AlarmList } from "./list.js";
import { Mute } from "./mute.js";

const STATE_LABELS = { open: "Open", cleared: "Cleared", all: "All" };
const ALARM_LIMIT = 500;
const SEVERITY_ORDER = Object.keys(SEVERITY_LABELS);

/** Orders open alarms by severity, then unacknowledged first. The sort keeps the newest first. */
const compareUrgency = (a, b) =>
  SEVERITY_ORDER.indexOf(a.severity) - SEVERITY_ORDER.indexOf(b.severity) ||
  Boolean(a.acknowledgedAt) - Boolean(b.acknowledgedAt);

export function CurrentMutes({ roomNames }) {
  const { data: mutes } = useLoad("site/mutes", 30);
  const renderMute = ({ roomId, devEui, until }) => html`<li>
    <strong>${roomId ? (roomNames[roomId] ?? `Room ${roomId}`) : `Sensor ${devEui}`}</strong>
    <${Mute} kind=${roomId ? "room" : "sensor"} id=${roomId ?? devEui} until=${until} />
  </li>`;
  if (!mutes?.length) return null;
  return html`<${Section} title="Muted">
    <ul class="card list">${renderRows(mutes, (mute) => mute.roomId ?? mute.devEui, renderMute, "li")}</ul>
  <//>`;
}

function Filters({ filter, roomNames }) {
  const setFilter = (name, value) =>
    location.replace(`#/alarms?${buildQuery({ ...filter, [name]: value })}`);
  const renderSelect = (name, label, labels, emptyLabel) => html`<select
    aria-label=${label}
    onInput=${(event) => setFilter(name, event.target.value)}
  >
    ${emptyLabel && html`<option value="">${emptyLabel}</option>`}
    ${options(labels, filter[name])}
  </select>`;
  const { roomId, devEui } = filter;
  const roomLabels = { ...(roomId && { [roomId]: `Room ${roomId}` }), ...roomNames };
  return html`
    ${renderSelect("state", "Show", STATE_LABELS)}
    ${renderSelect("severity", "Severity", SEVERITY_LABELS, "Any severity")}
    ${renderSelect("roomId", "Room", roomLabels, "All rooms")}
    ${devEui && renderSelect("devEui", "Sensor", { [devEui]: devEui }, "All sensors")}
  `;
}

function AlarmListPage({ query: { state = "open", severity, roomId, devEui } }) {
  const filter = { state, severity, roomId, devEui };
  const apiQuery = buildQuery({
    ...filter,
    state: state === "all" ? "" : state,
    limit: ALARM_LIMIT,
  });
  const load = useLoad(`site/alarms?${apiQuery}`, 5);
  const { data: rooms = [] } = useLoad("site/rooms");
  const roomNames = Object.fromEntries(rooms.map((room) => [room.roomId, room.name]));
  function renderAlarms(alarms) {
    if (!alarms.length) {
      const qualifier = severity || roomId || devEui ? " match these filters" : "";
      return html`<${Empty} title="No ${state === "all" ? "" : `${state} `}alarms${qualifier}">
        Rules, faulty sensors and factories raise them. The <a href="#/">overview</a> shows whether
        every room is being watched.
      <//>`;
    }
    return html`
      <${AlarmList} key=${apiQuery} alarms=${state === "open" ? alarms.toSorted(compareUrgency) : alarms} />
      ${
        alarms.length === ALARM_LIMIT &&
        html`<p class="notice warn">
          Only the newest ${ALARM_LIMIT} are listed. Choose a severity or a room, or${" "}
          <a href="#/reports">export them all</a>.
        </p>`
      }
    `;
  }
  return html`<${Page} title="Alarms" actions=${html`<${Filters} ...${{ filter, roomNames }} />`}>
    <${Loaded} load=${load}>${renderAlarms}<//>
    <${CurrentMutes} roomNames=${roomNames} />
  <//>`;
}

export const AlarmsPage = ({ query }) =>
  query.id
    ? html`<${AlarmDetailPage} alarmId=${query.id} />`
    : html`<${AlarmListPage} query=${query} />`;
