// Chooses the rooms that a saved flow runs in.
import { useState } from "preact/hooks";
import { call, change, useLoad } from "../shared/api.js";
import { count } from "../shared/format.js";
import { FormButton } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Loaded } from "../shared/parts.js";

/** A hidden input lists the rooms that were checked when the dialog opened. */
function Choices({ roomId, roomIds }) {
  const [initialIds] = useState(roomIds);
  const renderChoice = ({ roomId: id, name }) => html`<label class="row" key=${id}>
    <input type="checkbox" name=${id} defaultChecked=${initialIds.includes(id)} disabled=${id === roomId} />
    ${name}
  </label>`;
  const renderChoices = (rooms) => {
    const checkedIds = rooms
      .map((room) => room.roomId)
      .filter((id) => id !== roomId && initialIds.includes(id));
    return html`<input type="hidden" name="initial" value=${checkedIds} />${rooms.map(renderChoice)}`;
  };
  return html`<div class="choices"><${Loaded} load=${useLoad("site/rooms")}>${renderChoices}<//></div>`;
}

export function FlowRooms({ flow: { flowId, roomIds }, roomId }) {
  // Only the difference is applied, so that a room added elsewhere in the meantime stays.
  async function submit({ initial, ...checked }) {
    if (initial === undefined) throw new Error("the rooms have not loaded yet");
    const initialIds = new Set(initial.split(",").filter(Boolean));
    const checkedIds = new Set(Object.keys(checked));
    const flow = (await call("GET", "site/flows")).find((flow) => flow.flowId === flowId);
    if (!flow) throw new Error("the flow has been deleted");
    const ids = new Set(flow.roomIds.map(String))
      .difference(initialIds.difference(checkedIds))
      .union(checkedIds.difference(initialIds));
    await change(
      "PUT",
      `site/flows/${flowId}/rooms`,
      { roomIds: [...ids] },
      { version: flow.roomsVersion },
    );
  }
  const label = `Runs in ${count(roomIds.length, "room")}`;
  return html`<${FormButton} label=${label} title="Rooms of this flow" submit=${submit}>
    <${Choices} roomId=${roomId} roomIds=${roomIds} />
  <//>`;
}
