// The state, severity and location of an alarm, as badges and text.
import { html } from "../shared/html.js";
import { Badge } from "../shared/parts.js";
import { SEVERITY_TONES } from "../shared/readings.js";

export const SEVERITY_LABELS = { critical: "Critical", warning: "Warning", info: "Info" };

export const getAlarmTone = (alarm) => (alarm.clearedAt ? "" : SEVERITY_TONES[alarm.severity]);

export function AlarmBadges({ alarm }) {
  const openLabel = alarm.acknowledgedAt ? "Acknowledged" : "Open";
  return html`
    <${Badge} tone=${getAlarmTone(alarm)}>${SEVERITY_LABELS[alarm.severity]}<//>
    <${Badge}>${alarm.clearedAt ? "Cleared" : openLabel}<//>
  `;
}

export const getRoomLabel = ({ roomId, roomName }) => roomName ?? (roomId && `Room ${roomId}`);

export const describeLocation = (alarm) =>
  [
    getRoomLabel(alarm),
    alarm.sensorName ?? alarm.devEui,
    alarm.factoryId,
    !alarm.roomId && alarm.buildingId && `Building ${alarm.buildingId}`,
  ]
    .filter(Boolean)
    .join(" · ");
