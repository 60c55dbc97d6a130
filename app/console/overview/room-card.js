// One room on the overview: its condition, values and worst alarms.
import { Chart } from "../shared/chart.js";
import { alarmTitle, byImportance, count, metricName, number, reading } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Ago, Badge } from "../shared/parts.js";
import { describeAlarmProgress, describeCondition, getAlarmTone } from "../shared/readings.js";

const CHARTED_METRIC_COUNT = 3;

const sortValues = (room) => room.values.toSorted((a, b) => byImportance(a.metric, b.metric));
export const getChartedValues = (room) => sortValues(room).slice(0, CHARTED_METRIC_COUNT);

/** Covers all the room's sensors: the spread of a gauge, or the active state if any has it. */
function formatSpread({ metric, min, max, isState, state }) {
  const prefix = isState || number(min) === number(max) ? "" : `${number(min)} to `;
  return `${prefix}${reading(metric, max)}${state === "current" ? "" : ` (${state})`}`;
}

const getValueClass = ({ state }) => (state === "current" ? "" : "stale");

function Value({ value, points, history }) {
  return html`<div class="value ${getValueClass(value)}">
    <span>${metricName(value.metric)}</span>
    <strong>${formatSpread(value)}</strong>
    ${
      points &&
      html`<${Chart}
        small
        label="${metricName(value.metric)} in the last 6 hours"
        lines=${[{ points }]}
        period=${[history.since, history.until]}
        stepped=${value.isState}
        version=${history}
      />`
    }
  </div>`;
}

export function AlarmNotice({ alarm, children }) {
  const progress = describeAlarmProgress(alarm);
  return html`<p class="notice ${getAlarmTone(alarm)}">
    <a href="#/alarms?id=${encodeURIComponent(alarm.id)}">${alarmTitle(alarm)}</a>
    ${progress && ` (${progress})`}${children}
  </p>`;
}

export function RoomCard({ room, history, outdated, isVerified }) {
  const { roomId, name, alarms, updatedAt, mutedUntil } = room;
  const [label, tone, explanation] = outdated ? ["Unknown"] : describeCondition(room, isVerified);
  const charts = history?.rooms[roomId];
  const renderCharted = (value) =>
    html`<${Value} key=${value.metric} points=${charts?.[value.metric]} ...${{ value, history }} />`;
  const renderBrief = (value) =>
    html`<span class=${getValueClass(value)}>${metricName(value.metric)} ${formatSpread(value)}</span>`;
  const coverage = room.isWatched ? count(room.activeFlowCount, "rule") : "not watched";
  return html`<article class="card room" aria-label=${name}>
    <div class="heading">
      <h3><a href="#/rooms/${roomId}">${name}</a></h3>
      <div class="row">
        ${mutedUntil && html`<${Badge}>Muted<//>`}<${Badge} tone=${tone}>${label}<//>
      </div>
    </div>
    ${getChartedValues(room).map(renderCharted)}
    <small class="row">${sortValues(room).slice(CHARTED_METRIC_COUNT).map(renderBrief)}</small>
    ${explanation && html`<p class="muted">${explanation}</p>`}
    ${alarms.map((alarm) => html`<${AlarmNotice} key=${alarm.id} alarm=${alarm} />`)}
    <small class="heading foot">
      <span>${count(room.sensorCount, "sensor")} · ${coverage}</span>
      ${updatedAt && html`<${Ago} at=${updatedAt} />`}
    </small>
  </article>`;
}
