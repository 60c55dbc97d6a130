// One room: its condition, alarms, sensors, flows and charts.
import { AlarmList } from "../alarms/list.js";
import { Mute } from "../alarms/mute.js";
import { RoomCharts } from "../charts/sensor-charts.js";
import { useLoad } from "../shared/api.js";
import { html } from "../shared/html.js";
import { Badge, Loaded, Page, Section } from "../shared/parts.js";
import { describeCondition } from "../shared/readings.js";
import { useIsAdmin } from "../shared/session.js";
import { Flows } from "./flows.js";
import { RoomSensors } from "./sensors.js";

function RoomDetails({ room, alarms, outdated }) {
  const { roomId } = room;
  const isVerified = room.isProgressing && !outdated;
  const [label, tone, explanation] = describeCondition(room, isVerified);
  return html`
    <p role="group" aria-label="State of the room"><${Badge} tone=${tone}>${label}<//> ${explanation}</p>
    ${alarms.length > 0 && html`<${Section} title="Open alarms"><${AlarmList} alarms=${alarms} /><//>`}
    <${RoomSensors} ...${{ room, isVerified }} />
    <${Flows} ...${{ room, isVerified }} />
    <${RoomCharts} roomId=${roomId} />
  `;
}

export function RoomPage({ roomId }) {
  const isAdmin = useIsAdmin();
  const load = useLoad(
    [`site/rooms/${roomId}/state`, `site/alarms?roomId=${roomId}&state=open`],
    3,
  );
  const room = load.error?.status === 404 ? undefined : load.data?.[0];
  const actions = html`
    <a class="button" href="#/alarms?roomId=${roomId}&state=cleared">Past alarms</a>
    ${isAdmin && html`<${Mute} kind="room" id=${roomId} until=${room?.mutedUntil} />`}
  `;
  return html`<${Page}
    title=${room?.name ?? `Room ${roomId}`}
    back=${{ href: "#/", name: "Overview" }}
    actions=${room && actions}
  >
    <${Loaded} load=${load}>
      ${([room, alarms], outdated) => html`<${RoomDetails} ...${{ room, alarms, outdated }} />`}
    <//>
  <//>`;
}
