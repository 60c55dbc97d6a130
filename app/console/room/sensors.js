// Each sensor of a room, with its own latest values, their age and their state.
import { renderRows } from "../shared/boundary.js";
import { byImportance, metricName, reading } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Ago, Badge, Empty, Section } from "../shared/parts.js";
import { ReadingState } from "../shared/readings.js";
import { useIsAdmin } from "../shared/session.js";

function SensorCard({ devEui, name, readings = [], isVerified }) {
  const title = name ?? devEui;
  const link = html`<a href="#/sensors/${encodeURIComponent(devEui)}">${title}</a>`;
  const renderReading = (latest) => html`<li>
    <span>
      <span class="muted">${metricName(latest.metric)}</span>${" "}
      <strong>${reading(latest.metric, latest.value)}</strong>
    </span>
    <small><${Ago} at=${latest.updatedAt} /> <${ReadingState} reading=${latest} isVerified=${isVerified} /></small>
  </li>`;
  const sorted = readings.toSorted((a, b) => byImportance(a.metric, b.metric));
  return html`<article class="card" aria-label=${title}>
    <div class="heading">
      <h3>${useIsAdmin() ? link : title}</h3>
      ${readings.length === 0 && html`<${Badge} tone="warn">No reading<//>`}
    </div>
    <ul class="list">${renderRows(sorted, ({ metric }) => metric, renderReading, "li")}</ul>
  </article>`;
}

export function RoomSensors({ room, isVerified }) {
  const isAdmin = useIsAdmin();
  const readingsBySensor = Map.groupBy(room.readings, ({ devEui }) => devEui);
  const names = new Map(room.sensors.map(({ devEui, name }) => [devEui, name]));
  const devEuis = [...new Set([...names.keys(), ...readingsBySensor.keys()])];
  const renderSensor = (devEui) => html`<${SensorCard}
    name=${names.get(devEui)}
    readings=${readingsBySensor.get(devEui)}
    ...${{ devEui, isVerified }}
  />`;
  return html`<${Section} title="Sensors">
    ${
      devEuis.length
        ? html`<div class="cards wide">${renderRows(devEuis, String, renderSensor)}</div>`
        : html`<${Empty} title="This room has no sensor">
          ${isAdmin && html`<a href="#/setup/sensors">Assign one</a> to see its readings.`}
        <//>`
    }
  <//>`;
}
