// The timeline of an alarm: its opening, each delivery attempt, its acknowledgement and clearing.
import { renderRows } from "../shared/boundary.js";
import { translateMessage } from "../shared/errors.js";
import { moment, sentence, words } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Badge } from "../shared/parts.js";
import { formatUser } from "../shared/session.js";

const MESSAGE_LABELS = {
  opened: "Alarm message",
  acknowledged: "Acknowledgement",
  cleared: "Clearing message",
};
const OUTCOMES = {
  delivered: ["Delivered", "good"],
  failed: ["Failed", "bad"],
  rejected: ["Refused", "bad"],
};
const UNVERIFIED = "The cause may still be there.";
const CLEAR_REASONS = {
  recovered: "The cause has ended.",
  moved: `The sensor left the room. ${UNVERIFIED}`,
  removed: `Its rule, sensor or room was switched off or removed. ${UNVERIFIED}`,
  replaced: `The sensor was replaced. ${UNVERIFIED}`,
  closed: "It was closed by hand. A new alarm opens if the cause lasts.",
  state_lost: `sitewatch lost track of it. ${UNVERIFIED}`,
};

export const describeClearReason = ({ clearReason }) => CLEAR_REASONS[clearReason] ?? "";

export const describeAcknowledgement = (alarm) =>
  `Acknowledged by ${formatUser(alarm.acknowledgedByName, alarm.acknowledgedBy)}`;

function listEvents(alarm, deliveries) {
  const events = [
    { at: alarm.openedAt, title: "Opened" },
    {
      at: alarm.acknowledgedAt,
      title: describeAcknowledgement(alarm),
      detail: alarm.acknowledgementNote,
    },
    { at: alarm.clearedAt, title: "Cleared", detail: describeClearReason(alarm) },
    ...deliveries.map(({ at, receiver, reason, outcome, error }) => ({
      at,
      title: `${MESSAGE_LABELS[reason] ?? words(reason)} to ${receiver}`,
      detail: error && sentence(translateMessage(error)),
      outcome,
    })),
  ];
  return events.filter((event) => event.at).sort((a, b) => a.at - b.at);
}

function renderEvent({ at, title, detail, outcome }) {
  const [outcomeLabel, tone] = outcome ? OUTCOMES[outcome] : [];
  return html`<li>
    <div>
      <strong>${title}</strong>
      ${detail && html`<p>${detail}</p>`}
      <p><small>${moment(at)}</small></p>
    </div>
    ${outcome && html`<${Badge} tone=${tone}>${outcomeLabel}<//>`}
  </li>`;
}

export function Timeline({ alarm, deliveries }) {
  const isDelivered = deliveries.some((delivery) => delivery.outcome === "delivered");
  return html`
    ${
      !isDelivered &&
      html`<p class="notice ${alarm.clearedAt ? "" : "warn"}">
        No message about this alarm has been delivered.
      </p>`
    }
    <ul class="card list timeline">
      ${renderRows(listEvents(alarm, deliveries), (_, index) => index, renderEvent, "li")}
    </ul>
  `;
}
