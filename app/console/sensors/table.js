// A paged table of sensors, each with its own values and state.

import { TagList } from "../setup/fields.js";
import { useLoad } from "../shared/api.js";
import { html } from "../shared/html.js";
import { Badge, Table, usePages } from "../shared/parts.js";
import { useIsAdmin } from "../shared/session.js";
import { EditSensorButton } from "./forms.js";
import {
  getSensorName,
  getSensorUrl,
  SensorState,
  SensorValues,
  useSensorStates,
} from "./state.js";

const SENSORS_PER_PAGE = 25;

export const useRooms = () => useLoad("site/rooms", 30).data ?? [];

export function SensorLocation({ sensor: { roomId, reference, replacedBy }, rooms }) {
  if (roomId) {
    const name = rooms.find((room) => room.roomId === roomId)?.name ?? `Room ${roomId}`;
    return html`<a href="#/rooms/${roomId}">${name}</a>`;
  }
  if (replacedBy) return html`<a href=${getSensorUrl(replacedBy)}>Replaced</a>`;
  if (reference) return html`<${Badge} tone="info">Reference: ${reference}<//>`;
  return html`<${Badge} tone="warn">No room<//>`;
}

function SensorRow({ sensor, rooms, state, isVerified, selection }) {
  const name = getSensorName(sensor);
  const isAdmin = useIsAdmin();
  return html`<tr>
    <td>
      <div class="sensor-name">
        ${
          selection &&
          html`<input
            type="checkbox"
            aria-label="Select ${name}"
            checked=${selection.ids.has(sensor.devEui)}
            onChange=${() => selection.toggleId(sensor.devEui)}
          />`
        }
        <div>
          <a href=${getSensorUrl(sensor.devEui)}><strong>${name}</strong></a>
          ${name !== sensor.devEui && html`<small><code>${sensor.devEui}</code></small>`}
          <${TagList} tags=${sensor.tags} />
        </div>
      </div>
    </td>
    <td><${SensorLocation} sensor=${sensor} rooms=${rooms} /></td>
    <td>${state && html`<${SensorValues} readings=${state.readings} />`}</td>
    <td>${state ? html`<${SensorState} ...${{ state, isVerified }} />` : html`<${Badge}>Unknown<//>`}</td>
    <td class="actions">${isAdmin && html`<${EditSensorButton} sensor=${sensor} rooms=${rooms} />`}</td>
  </tr>`;
}

/** `selection`, if given, is `{ids, toggleId}` and adds a checkbox to each row. */
export function SensorTable({ sensors, selection }) {
  const rooms = useRooms();
  const [shownSensors, pager] = usePages(sensors, SENSORS_PER_PAGE);
  const { data, error } = useSensorStates(shownSensors.map((sensor) => sensor.devEui));
  const isVerified = !error && data?.isProgressing;
  const renderRow = (sensor) => html`<${SensorRow}
    key=${sensor.devEui}
    state=${data?.sensors.find((state) => state.devEui === sensor.devEui)}
    ...${{ sensor, rooms, isVerified, selection }}
  />`;
  return html`
    ${(error || data?.historyError) && html`<p class="notice warn">Some values could not be loaded.</p>`}
    <${Table} columns=${["Sensor", "Room", "Values", "State", ""]}>${shownSensors.map(renderRow)}<//>
    ${pager}
  `;
}
