// The page of one sensor.
import { Mute } from "../alarms/mute.js";
import { SensorCharts } from "../charts/sensor-charts.js";
import { TagList } from "../setup/fields.js";
import { change, useLoad } from "../shared/api.js";
import { moment, span } from "../shared/format.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Page } from "../shared/parts.js";
import { useIsAdmin } from "../shared/session.js";
import { EditSensorButton, ReplaceSensorButton } from "./forms.js";
import {
  getSensorName,
  getSensorPath,
  SensorState,
  SensorValues,
  useSensorStates,
} from "./state.js";
import { SensorLocation, useRooms } from "./table.js";
import { UnmappedKeys } from "./unmapped-keys.js";

function SensorActions({ sensor, rooms }) {
  async function deleteSensor() {
    await change("DELETE", getSensorPath(sensor.devEui));
    location.hash = "#/setup/sensors";
  }
  return html`
    <${Mute} kind="sensor" id=${sensor.devEui} until=${sensor.mutedUntil} />
    ${!sensor.replacedBy && html`<${ReplaceSensorButton} sensor=${sensor} />`}
    <${EditSensorButton} class="primary" sensor=${sensor} rooms=${rooms} />
    <${Action}
      class="quiet"
      ask="Delete “${getSensorName(sensor)}”? If it sends again, it comes back without a room."
      run=${deleteSensor}
    >
      Delete
    <//>
  `;
}

function SensorDetails({ sensor, rooms }) {
  const details = [
    ["Room", html`<${SensorLocation} sensor=${sensor} rooms=${rooms} />`],
    ["Id", html`<code>${sensor.devEui}</code>`],
    ["Tags", sensor.tags?.length && html`<${TagList} tags=${sensor.tags} />`],
    ["Name from the network", sensor.deviceName],
    ["Device profile", sensor.profile],
    ["Reference name", sensor.reference],
    ["Reports every", sensor.intervalSec && span(sensor.intervalSec)],
    ["First heard", sensor.registeredAt && moment(sensor.registeredAt)],
  ];
  return html`<dl class="card sensor-details">
    ${details.filter(([, value]) => value).map(([label, value]) => html`<dt>${label}</dt><dd>${value}</dd>`)}
  </dl>`;
}

export function SensorPage({ encodedId }) {
  const load = useSensorStates([decodeURIComponent(encodedId)]);
  const [state] = load.data?.sensors ?? [];
  const isAdmin = useIsAdmin();
  const sensor = useLoad(isAdmin && state ? getSensorPath(state.devEui) : null, 10).data;
  const rooms = useRooms();
  function renderState({ isProgressing }, isOutdated) {
    if (!state)
      return html`<${Empty} title="There is no such sensor">It may have been deleted.<//>`;
    return html`<div class="cards wide">
      <div class="card stack tight sensor-state" role="group" aria-label="State">
        <${SensorState} state=${state} isVerified=${isProgressing && !isOutdated} />
        <${SensorValues} readings=${state.readings} />
      </div>
      <${SensorDetails} sensor=${sensor ?? state} rooms=${rooms} />
    </div>`;
  }
  return html`<${Page}
    title=${state ? getSensorName(state) : "Sensor"}
    back=${isAdmin ? { href: "#/setup/sensors", name: "Sensors" } : { href: "#/", name: "Overview" }}
    actions=${sensor && html`<${SensorActions} sensor=${sensor} rooms=${rooms} />`}
  >
    <${Loaded} load=${load}>${renderState}<//>
    ${sensor && html`<${UnmappedKeys} sensor=${sensor} />`}
    ${state && html`<${SensorCharts} devEui=${state.devEui} />`}
  <//>`;
}
