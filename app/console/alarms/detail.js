// The page of one alarm, which notifications link to.
import { useState } from "preact/hooks";
import { HistoryCharts } from "../charts/sensor-charts.js";
import { listAlarmMetrics } from "../charts/series.js";
import { change, useLoad } from "../shared/api.js";
import { toast } from "../shared/events.js";
import { alarmTitle, moment } from "../shared/format.js";
import { Action, Field, Form } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Ago, Empty, Loaded, Page, Section } from "../shared/parts.js";
import { formatIsoTime } from "../shared/query.js";
import { useIsAdmin } from "../shared/session.js";
import { Evidence, listEvaluatedSteps } from "./evidence.js";
import { AlarmBadges, describeLocation, getAlarmTone, getRoomLabel } from "./labels.js";
import { getAlarmPath } from "./list.js";
import { Mute } from "./mute.js";
import { describeAcknowledgement, describeClearReason, Timeline } from "./timeline.js";

const BACK_LINK = { href: "#/alarms", name: "Alarms" };
const CHART_MARGIN_SECONDS = 3 * 3600;
const MAX_NOTE_LENGTH = 500;

const Acknowledgement = ({ alarm }) => html`<p class="notice" role="status">
  <strong>${describeAcknowledgement(alarm)}</strong>, <${Ago} at=${alarm.acknowledgedAt} />
  ${alarm.acknowledgementNote && html`<br />${alarm.acknowledgementNote}`}
</p>`;

function getNoteHint({ clearedAt, acknowledgedAt }) {
  if (clearedAt) return "The note appears in reports.";
  if (acknowledgedAt)
    return "If reminders have resumed, this stops them. Reports keep the first note.";
  return "Acknowledging stops the reminders. The alarm stays open until its cause ends.";
}

/** Stays while the alarm is open: reminders resume if it is critical or its severity rises. */
function AcknowledgeForm({ alarm }) {
  const [note, setNote] = useState("");
  if (alarm.acknowledgedAt && alarm.clearedAt && !note) return null;
  async function submit() {
    await change("POST", `${getAlarmPath(alarm.id)}/acknowledge`, { note: note.trim() || null });
    setNote("");
    if (alarm.acknowledgedAt) toast("Acknowledged again");
  }
  return html`<${Form} action=${alarm.acknowledgedAt ? "Acknowledge again" : "Acknowledge"} submit=${submit}>
    <${Field} label="Note (optional)" hint=${getNoteHint(alarm)}>
      <textarea rows="2" maxlength=${MAX_NOTE_LENGTH} value=${note} onInput=${(event) => setNote(event.target.value)} />
    <//>
  <//>`;
}

function Actions({ alarm, mutes }) {
  const { roomId, devEui, flowId } = alarm;
  const isAdmin = useIsAdmin();
  const roomMute = mutes.find((mute) => mute.roomId === roomId);
  const sensorMute = mutes.find((mute) => mute.devEui === devEui);
  return html`<div class="row">
    ${
      isAdmin &&
      !alarm.clearedAt &&
      html`<${Action}
        ask="Close this alarm? If its cause lasts, a new alarm opens."
        run=${() => change("POST", `${getAlarmPath(alarm.id)}/close`)}
      >
        Close alarm
      <//>`
    }
    ${roomId && html`<${Mute} kind="room" id=${roomId} until=${roomMute?.until} />`}
    ${devEui && html`<${Mute} kind="sensor" id=${devEui} until=${sensorMute?.until} />`}
    ${roomId && html`<a href="#/rooms/${roomId}">${getRoomLabel(alarm)}</a>`}
    ${isAdmin && devEui && html`<a href="#/sensors/${encodeURIComponent(devEui)}">Open the sensor</a>`}
    ${isAdmin && flowId && html`<a href="#/rooms/${roomId}/flows/${flowId}">Open the flow</a>`}
  </div>`;
}

function AlarmCharts({ alarm }) {
  const { devEui, roomId, openedAt, clearedAt } = alarm;
  const metrics = listAlarmMetrics(alarm);
  if (!metrics.length || !(devEui || roomId)) return null;
  const since = openedAt - CHART_MARGIN_SECONDS;
  const until = (clearedAt ?? Infinity) + CHART_MARGIN_SECONDS;
  return html`<${Section} title="Readings">
    <${HistoryCharts}
      subject=${devEui ? { devEui } : { roomId }}
      historyQuery=${{
        since: formatIsoTime(since),
        until: until < Date.now() / 1000 ? formatIsoTime(until) : null,
      }}
      alarmsSince=${since}
      isShown=${(series) => metrics.includes(series.metric)}
      getSensorName=${(series) => series.name ?? series.devEui}
    />
  <//>`;
}

function renderEvidence(title, alarm, trace) {
  const steps = listEvaluatedSteps(trace);
  if (!steps.length) return null;
  return html`<${Section} title=${title}>
    <div class="card"><${Evidence} alarm=${alarm} trace=${steps} /></div>
  <//>`;
}

const renderAlarm = ([alarm, deliveries, mutes]) => html`
  <div class="card stack alarm-summary ${getAlarmTone(alarm)}">
    <h2>${describeLocation(alarm)}</h2>
    <div class="row">
      <${AlarmBadges} alarm=${alarm} />
      <span class="muted">Opened <${Ago} at=${alarm.openedAt} /></span>
    </div>
    ${alarm.clearedAt && html`<p>Cleared ${moment(alarm.clearedAt)}. ${describeClearReason(alarm)}</p>`}
    ${alarm.acknowledgedAt && html`<${Acknowledgement} alarm=${alarm} />`}
    <${AcknowledgeForm} alarm=${alarm} />
    <${Actions} alarm=${alarm} mutes=${mutes} />
  </div>
  ${renderEvidence("Why it opened", alarm, alarm.trace)}
  ${renderEvidence("Why it cleared", alarm, alarm.clearTrace)}
  <${AlarmCharts} alarm=${alarm} />
  <${Section} title="Timeline"><${Timeline} alarm=${alarm} deliveries=${deliveries} /><//>
`;

export function AlarmDetailPage({ alarmId }) {
  const path = getAlarmPath(alarmId);
  const load = useLoad([path, `${path}/notifications`, "site/mutes"], 3);
  const [alarm] = load.data ?? [];
  return html`<div class="stack alarm-page">
    <${Page} title=${alarm ? alarmTitle(alarm) : "Alarm"} back=${BACK_LINK}>
      ${
        load.error?.status === 404
          ? html`<${Empty} title="This alarm is not in the records">
            A new alarm appears here within seconds, and old ones are deleted.${" "}
            <a href="#/alarms">See the open alarms</a>.
          <//>`
          : html`<${Loaded} load=${load}>${renderAlarm}<//>`
      }
    <//>
  </div>`;
}
