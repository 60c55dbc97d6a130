// A sensor's own readings, their age, and its state.
import { useLoad } from "../shared/api.js";
import { alarmTitle, byImportance, metricName, reading } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Ago, Badge } from "../shared/parts.js";
import { buildQuery } from "../shared/query.js";

const REFRESH_SECONDS = 3;
/** The label of each reading state that needs attention, the worst first. */
const FAULT_LABELS = { invalid: "Out of range", stale: "Stale", late: "Late" };

export const getSensorName = ({ name, deviceName, devEui }) => name ?? deviceName ?? devEui;
export const getSensorPath = (devEui) => `site/sensors/${encodeURIComponent(devEui)}`;
export const getSensorUrl = (devEui) => `#/sensors/${encodeURIComponent(devEui)}`;

export const useSensorStates = (devEuis) =>
  useLoad(
    devEuis.length ? `site/sensor-states?${buildQuery({ devEui: devEuis })}` : null,
    REFRESH_SECONDS,
  );

/** Returns `[label, tone]`. `isVerified` is false if the API or the pipeline is down. */
function classifyState({ readings, alarms, registeredAt }, isVerified) {
  if (alarms.length) return ["Alarm", "bad"];
  if (!registeredAt && !readings.length) return ["Not heard yet", "warn"];
  const fault = Object.keys(FAULT_LABELS).find((state) =>
    readings.some((it) => it.state === state),
  );
  if (fault) return [FAULT_LABELS[fault], "warn"];
  if (!isVerified) return ["Unknown", "warn"];
  return readings.length ? ["Reporting", "good"] : ["No recent reading", "warn"];
}

export function SensorState({ state, isVerified }) {
  const [label, tone] = classifyState(state, isVerified);
  const updatedAt = Math.max(...state.readings.map((it) => it.updatedAt));
  const renderAlarm = (alarm) => html`<small key=${alarm.id}>
    <a href="#/alarms?${buildQuery({ id: alarm.id })}">${alarmTitle(alarm)}</a>
  </small>`;
  return html`
    <${Badge} tone=${tone}>${label}<//>
    ${updatedAt > 0 && html`<small>Last reading <${Ago} at=${updatedAt} /></small>`}
    ${state.alarms.map(renderAlarm)}
  `;
}

export function SensorValues({ readings }) {
  // If all readings share one state and time, `SensorState` already shows both.
  const isUniform = new Set(readings.map((it) => `${it.state} ${it.updatedAt}`)).size === 1;
  const renderValue = ({ metric, value, state, updatedAt }) => html`<li key=${metric}>
    <span class="muted">${metricName(metric)}</span>${" "}
    <strong class=${state !== "current" && "stale"}>${reading(metric, value)}</strong>
    ${(state === "invalid" || (state !== "current" && !isUniform)) && html` <small>${FAULT_LABELS[state]}, <${Ago} at=${updatedAt} /></small>`}
  </li>`;
  return html`<ul class="sensor-values">
    ${readings.toSorted((a, b) => byImportance(a.metric, b.metric)).map(renderValue)}
  </ul>`;
}
