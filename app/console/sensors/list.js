// All sensors, with search and bulk assignment. Sensors register themselves.
import { useRef, useState } from "preact/hooks";
import { Select } from "../setup/fields.js";
import { useLoad } from "../shared/api.js";
import { count } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Section, useSearch } from "../shared/parts.js";
import { BulkEditButton, SENSORS_PATH } from "./forms.js";
import { SensorTable, useRooms } from "./table.js";

const MIN_REFRESH_SECONDS = 5;
const SENSORS_PER_REFRESH_SECOND = 100;

/** Loads `[sensors, ...otherPaths]`. The refresh interval grows with the number of sensors. */
export function useSensorList(...otherPaths) {
  const sensorCount = useRef(0);
  const seconds = Math.max(MIN_REFRESH_SECONDS, sensorCount.current / SENSORS_PER_REFRESH_SECOND);
  const load = useLoad([SENSORS_PATH, ...otherPaths], seconds);
  sensorCount.current = load.data?.[0].length ?? 0;
  return load;
}

export const needsRoom = (sensor) => !(sensor.roomId || sensor.reference || sensor.replacedBy);

const FILTERS = {
  all: ["All sensors", () => true],
  unassigned: ["Without a room", needsRoom],
  unheard: ["Not heard yet", (sensor) => !sensor.registeredAt],
};

/** A table of `matchingSensors`. Those among `sensors` that are selected can be changed at once. */
function SelectableSensors({ sensors, matchingSensors, rooms }) {
  const [ids, setIds] = useState(new Set());
  const toggleId = (devEui) => setIds(ids.symmetricDifference(new Set([devEui])));
  const selectMatches = () => setIds(new Set(matchingSensors.map((sensor) => sensor.devEui)));
  const clearSelection = () => setIds(new Set());
  const selectedSensors = sensors.filter((sensor) => ids.has(sensor.devEui));
  return html`
    <div class="row">
      <button disabled=${!matchingSensors.length} onClick=${selectMatches}>
        Select all ${matchingSensors.length}
      </button>
      ${
        selectedSensors.length > 0 &&
        html`<span role="status">${count(selectedSensors.length, "sensor")} selected</span>
          <${BulkEditButton} sensors=${selectedSensors} rooms=${rooms} onSaved=${clearSelection} />
          <button class="quiet" onClick=${clearSelection}>Clear selection</button>`
      }
    </div>
    ${
      matchingSensors.length
        ? html`<${SensorTable} sensors=${matchingSensors} selection=${{ ids, toggleId }} />`
        : html`<${Empty} title="No sensor matches">Try a part of its name, id, tag or room.<//>`
    }
  `;
}

export function Sensors() {
  const load = useSensorList();
  const rooms = useRooms();
  const [matches, searchBox] = useSearch("Find a sensor");
  const [filter, setFilter] = useState("all");
  function renderSensors([sensors]) {
    if (!sensors.length) {
      return html`<${Empty} title="No sensor has been heard yet">
        Each appears here with its first uplink. If none does, check the topics of
        the <a href="#/setup/brokers">broker</a>, the <a href="#/setup/inputs">inputs</a> and
        the <a href="#/dead-letters">dead letters</a>.
      <//>`;
    }
    const roomNames = new Map(rooms.map((room) => [room.roomId, room.name]));
    const matchingSensors = sensors
      .filter(FILTERS[filter][1])
      .filter((it) =>
        matches(
          it.name,
          it.deviceName,
          it.devEui,
          it.location,
          roomNames.get(it.roomId),
          ...it.tags,
        ),
      )
      .sort((a, b) => needsRoom(b) - needsRoom(a));
    return html`<${SelectableSensors} ...${{ sensors, matchingSensors, rooms }} />`;
  }
  const filterSelect = html`<${Select}
    aria-label="Show"
    choices=${Object.entries(FILTERS).map(([key, [label]]) => [key, label])}
    value=${filter}
    onValue=${setFilter}
  />`;
  return html`<${Section} title="Sensors" actions=${[searchBox, filterSelect]}>
    <${Loaded} load=${load}>${renderSensors}<//>
  <//>`;
}
