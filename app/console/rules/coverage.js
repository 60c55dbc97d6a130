// Coverage: the rooms and sensors that nothing watches, and the rules that watch nothing.
import { useState } from "preact/hooks";
import { SENSORS_PATH } from "../sensors/forms.js";
import { getSensorName, getSensorUrl } from "../sensors/state.js";
import { useLoad } from "../shared/api.js";
import { count, metricName } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Loaded, Section } from "../shared/parts.js";
import { getRuleUrl } from "./draft.js";

const MAX_COLLAPSED_LINKS = 20;

/** `links` are `[url, text]` pairs. One without a URL is shown as text. */
function LinkList({ links }) {
  const [isExpanded, setIsExpanded] = useState(false);
  const shownLinks = isExpanded ? links : links.slice(0, MAX_COLLAPSED_LINKS);
  const hiddenCount = links.length - shownLinks.length;
  return html`
    ${shownLinks.map(([url, text], index) => [index ? ", " : "", url ? html`<a href=${url}>${text}</a>` : text])}
    ${hiddenCount > 0 && html` <button type="button" class="quiet" onClick=${() => setIsExpanded(true)}>and ${hiddenCount} more</button>`}
  `;
}

export function RoomLinks({ roomIds, rooms }) {
  const names = new Map(rooms.map((room) => [room.roomId, room.name]));
  return html`<${LinkList} links=${roomIds.map((id) => [`#/rooms/${id}`, names.get(id) ?? `Room ${id}`])} />`;
}

function renderCoverage([coverage, rooms, sensors, rules]) {
  const { unwatchedRoomIds, unwatchedSensorIds, unmatchedFlowIds, unreportedMetrics } = coverage;
  if (!sensors.length && !rooms.length)
    return html`<p class="muted">There is nothing to watch yet.</p>`;
  const sensorNames = new Map(sensors.map((sensor) => [sensor.devEui, getSensorName(sensor)]));
  const sensorLinks = unwatchedSensorIds.map((id) => [getSensorUrl(id), sensorNames.get(id) ?? id]);
  function buildRuleLink(id) {
    const rule = rules.find((it) => it.id === id);
    return rule ? [getRuleUrl(id), rule.title ?? id] : [null, `The flow “${id}”`];
  }
  const findings = [
    unwatchedRoomIds.length > 0 &&
      html`No rule watches ${count(unwatchedRoomIds.length, "room")}: <${RoomLinks} roomIds=${unwatchedRoomIds} rooms=${rooms} />`,
    sensorLinks.length > 0 &&
      html`No rule reads ${count(sensorLinks.length, "sensor")}: <${LinkList} links=${sensorLinks} />`,
    unmatchedFlowIds.length > 0 &&
      html`Matching no room or sensor: <${LinkList} links=${unmatchedFlowIds.map(buildRuleLink)} />`,
    ...Object.entries(unreportedMetrics).map(
      ([id, metrics]) =>
        html`<${LinkList} links=${[buildRuleLink(id)]} /> needs ${metrics.map(metricName).join(", ")}, which none of its sensors reports.`,
    ),
  ].filter(Boolean);
  if (!findings.length)
    return html`<p class="notice">A rule or flow watches every room and sensor.</p>`;
  return findings.map((finding) => html`<p class="notice warn">${finding}</p>`);
}

export const Coverage = () => html`<${Section} title="Coverage">
  <${Loaded} load=${useLoad(["site/coverage", "site/rooms", SENSORS_PATH, "site/rules"], 30)}>${renderCoverage}<//>
<//>`;
