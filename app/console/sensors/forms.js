// Dialogs that edit one sensor, several at once, or replace one.
import { useState } from "preact/hooks";
import { listTags, Select, SelectField, TagsField } from "../setup/fields.js";
import { call, change, getVersion, useLoad } from "../shared/api.js";
import { toast } from "../shared/events.js";
import { count } from "../shared/format.js";
import { Field, FormButton, NumberInput, numberOrNull } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Checkbox, listRoomChoices, splitList } from "../shared/list-fields.js";
import { getSensorName, getSensorPath, getSensorUrl } from "./state.js";

const MAX_INTERVAL_SECONDS = 30 * 86_400;
const NEW_ROOM = "new";
const SAME_ROOM = "same";

export const SENSORS_PATH = "site/sensors?limit=10000";

function RoomField({ rooms, defaultValue }) {
  const [initialValue] = useState(`${defaultValue}`);
  const [value, setValue] = useState(initialValue);
  const labels = new Map([
    [initialValue, initialValue === SAME_ROOM ? "Leave unchanged" : `Room ${initialValue}`],
    ["", "No room"],
    [NEW_ROOM, "A new room…"],
    ...listRoomChoices(rooms).map(([roomId, name]) => [`${roomId}`, name]),
  ]);
  return html`
    <${Field} label="Room">
      <${Select} name="roomId" choices=${[...labels]} value=${value} onValue=${setValue} />
    <//>
    ${
      value === NEW_ROOM &&
      html`<${Field} label="Name of the new room"><input name="roomName" required /><//>`
    }
  `;
}

/** Returns the request that gives `sensors` the `fields`, and the room that a `RoomField` holds. */
function buildUpdate(sensors, { roomId, roomName }, fields = {}) {
  const update = { devEuis: sensors.map((sensor) => sensor.devEui), change: fields };
  if (roomId === SAME_ROOM) return update;
  if (roomId !== NEW_ROOM)
    return { ...update, change: { ...fields, roomId: Number(roomId) || null } };
  const buildingIds = new Set(sensors.map((sensor) => sensor.buildingId));
  const buildingId = buildingIds.size === 1 ? sensors[0].buildingId : null;
  return { ...update, newRoom: { name: roomName.trim(), buildingId } };
}

function SensorFields({ sensor, rooms }) {
  const profileNames = Object.keys(useLoad("site/profiles").data ?? {});
  const knownTags = listTags(useLoad(SENSORS_PATH).data ?? []);
  return html`
    <${RoomField} rooms=${rooms} defaultValue=${sensor.roomId ?? (rooms.length ? "" : NEW_ROOM)} />
    <${Field} label="Sensor name">
      <input name="name" maxlength="255" placeholder=${sensor.deviceName} defaultValue=${sensor.name} />
    <//>
    <${TagsField} label="Tags" name="tags" defaultValue=${sensor.tags} knownTags=${knownTags} />
    <${Field} label="Reports every (seconds)" hint="For noticing silence. If empty, it is learnt.">
      <${NumberInput} name="intervalSec" min=${1} max=${MAX_INTERVAL_SECONDS} defaultValue=${sensor.intervalSec} />
    <//>
    <${SelectField}
      label="Device profile"
      name="profile"
      defaultValue=${sensor.profile}
      choices=${[["", "Automatic"], ...profileNames.map((name) => [name, name])]}
    />
    <${Field} label="Reference name" hint="With outdoor, every room's rules can read outdoor_temperature.">
      <input name="reference" autocomplete="off" defaultValue=${sensor.reference} />
    <//>
  `;
}

export function EditSensorButton({ sensor, rooms, ...attributes }) {
  function saveSensor(values, version) {
    const fields = {
      name: values.name.trim() || null,
      tags: splitList(values.tags),
      intervalSec: numberOrNull(values.intervalSec),
      profile: values.profile || null,
      reference: values.reference.trim() || null,
    };
    return change("POST", "site/sensor-updates", buildUpdate([sensor], values, fields), {
      version,
    });
  }
  return html`<${FormButton}
    label=${sensor.roomId || sensor.reference ? "Edit" : "Assign"}
    title=${getSensorName(sensor)}
    version=${getVersion(sensor)}
    submit=${saveSensor}
    ...${attributes}
  >
    <${SensorFields} sensor=${sensor} rooms=${rooms} />
  <//>`;
}

export function BulkEditButton({ sensors, rooms, onSaved }) {
  const subject = count(sensors.length, "sensor");
  async function saveSensors(values) {
    await change("POST", "site/sensor-updates", {
      ...buildUpdate(sensors, values),
      addTags: splitList(values.addTags),
      removeTags: splitList(values.removeTags),
    });
    toast(`Changed ${subject}.`);
    onSaved();
  }
  return html`<${FormButton} class="primary" label="Assign or tag" title="Change ${subject}" submit=${saveSensors}>
    <${RoomField} rooms=${rooms} defaultValue=${SAME_ROOM} />
    <${TagsField} label="Add tags" name="addTags" />
    <${TagsField} label="Remove tags" name="removeTags" knownTags=${listTags(sensors)} />
  <//>`;
}

function ReplacementFields({ sensor }) {
  const candidates = (useLoad(`${SENSORS_PATH}&unassigned=true`).data ?? []).filter(
    (it) => it.devEui !== sensor.devEui && !it.replacedBy && !it.reference,
  );
  return html`
    <p class="muted">
      The new sensor takes this one's room, name, tags and settings. This one's alarms clear, and its history stays here.
    </p>
    <${Field} label="Id of the new sensor" hint="Sensors without a room are suggested as you type.">
      <input name="newDevEui" required autocomplete="off" list="replacement-candidates" />
    <//>
    <datalist id="replacement-candidates">
      ${candidates.map((it) => html`<option value=${it.devEui}>${getSensorName(it)}</option>`)}
    </datalist>
    <${Checkbox} name="isUnheard" label="It has not sent anything yet" />
  `;
}

export function ReplaceSensorButton({ sensor }) {
  async function replaceSensor({ newDevEui, isUnheard }) {
    const body = { oldDevEui: sensor.devEui, newDevEui: newDevEui.trim() };
    if (!isUnheard) {
      await call("GET", getSensorPath(body.newDevEui)).catch((error) => {
        if (error.status !== 404) throw error;
        throw new Error(`“${body.newDevEui}” has never been heard. Check the id, or tick the box`);
      });
    }
    await change("POST", "site/sensor-replacements", body);
    location.hash = getSensorUrl(body.newDevEui);
  }
  return html`<${FormButton} label="Replace" title="Replace ${getSensorName(sensor)}" action="Replace" submit=${replaceSensor}>
    <${ReplacementFields} sensor=${sensor} />
  <//>`;
}
