// What a draft rule would do: its errors, the rooms that it matches, and a backtest.
import { useState } from "preact/hooks";
import { Backtest } from "../editor/backtest.js";
import { Select } from "../setup/fields.js";
import { describeError, translateMessage } from "../shared/errors.js";
import { count, sentence } from "../shared/format.js";
import { Field } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { readSteps, Steps } from "../shared/trace.js";
import { RoomLinks } from "./coverage.js";
import { RULE_LABELS } from "./draft.js";

const translateFault = (message) =>
  sentence(
    translateMessage(
      message.replace(/'(for|within)'/g, (_, name) => `“${RULE_LABELS[name]}”`),
      (name) => RULE_LABELS[name],
    ),
  );

/** Returns the faults of a preview or of a rejected save, in the labels of the form. */
export const describeFaults = (faults) =>
  faults.map(({ field, message }) =>
    translateFault(field in RULE_LABELS ? `${field}: ${message}` : message),
  );

function listMessages({ data, error }) {
  if (!error) return describeFaults(data?.errors ?? []);
  return [error.apiMessage ? translateFault(error.apiMessage) : describeError(error)];
}

export function RulePreview({ preview, rooms }) {
  const messages = listMessages(preview);
  const roomIds = preview.data?.roomIds;
  return html`<div class="card stack ${preview.isPending ? "outdated" : ""}" role="status" aria-label="Preview">
    ${messages.map((message) => html`<p class="notice warn">${message}</p>`)}
    ${roomIds?.length === 0 && html`<p class="notice warn">It matches no room, so it watches nothing.</p>`}
    ${
      roomIds?.length > 0 &&
      html`<h2>Matches ${count(roomIds.length, "room")}</h2>
        <p><${RoomLinks} roomIds=${roomIds} rooms=${rooms} /></p>`
    }
  </div>`;
}

/** Backtests `flow`, the expansion of the last valid draft, in one of the rooms `roomIds`. */
export function RuleBacktest({ flow, roomIds, rooms }) {
  const [chosenId, setChosenId] = useState();
  const [selection, setSelection] = useState();
  const matchingIds = new Set(roomIds);
  const choices = rooms
    .filter((room) => matchingIds.has(room.roomId))
    .map((room) => [room.roomId, room.name]);
  if (!choices.length) return null;
  const roomId = matchingIds.has(chosenId) ? chosenId : choices[0][0];
  const key = JSON.stringify([roomId, flow.sensorTags, flow.parameters]);
  return html`
    <${Field} label="Room for the backtest">
      <${Select} choices=${choices} value=${roomId} onValue=${(value) => setChosenId(Number(value))} />
    <//>
    <${Backtest}
      key=${key}
      roomId=${roomId}
      draft=${flow}
      shown=${selection?.alert}
      show=${(shown) => setSelection(shown && { ...shown, key })}
    />
    ${selection?.key === key && html`<div class="card"><${Steps} steps=${readSteps(selection.alert.steps)} /></div>`}
  `;
}
