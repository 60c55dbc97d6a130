// Rooms, with their tags and parameters.
import { useState } from "preact/hooks";
import { change, getVersion, useLoad } from "../shared/api.js";
import { exact } from "../shared/format.js";
import { Action, Field, FormButton, NumberInput, numberOrNull } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { splitList } from "../shared/list-fields.js";
import { Empty, Loaded, Section, Table, usePages, useSearch } from "../shared/parts.js";
import {
  buildParameters,
  listParameterRows,
  listTags,
  Parameters,
  TagList,
  TagsField,
} from "./fields.js";

const ROOMS_PER_PAGE = 25;

function RoomFields({ room, knownTags }) {
  const [parameterRows, setParameterRows] = useState(() => listParameterRows(room?.parameters));
  const rules = useLoad("site/rules").data ?? [];
  const parameterNames = [...new Set(rules.flatMap((rule) => Object.keys(rule.parameters)))];
  return html`
    <${Field} label="Name"><input name="name" required maxlength="255" defaultValue=${room?.name} /><//>
    <${Field} label="Building id (optional)">
      <${NumberInput} name="buildingId" integer min=${1} defaultValue=${room?.buildingId} />
    <//>
    <${TagsField} label="Tags" name="tags" defaultValue=${room?.tags} knownTags=${knownTags} />
    <small>Rules choose rooms by tag. A parameter gives this room its own value for a rule's limit.</small>
    <${Parameters} rows=${parameterRows} onChange=${setParameterRows} knownNames=${parameterNames} />
    <input type="hidden" name="parameters" value=${JSON.stringify(parameterRows)} />
  `;
}

function RoomFormButton({ room, knownTags, ...attributes }) {
  const [method, path] = room ? ["PUT", `site/rooms/${room.roomId}`] : ["POST", "site/rooms"];
  function saveRoom({ name, buildingId, tags, parameters }, version) {
    const body = {
      name,
      buildingId: numberOrNull(buildingId),
      tags: splitList(tags),
      parameters: buildParameters(JSON.parse(parameters)),
    };
    return change(method, path, body, { version });
  }
  return html`<${FormButton} submit=${saveRoom} version=${room && getVersion(room)} ...${attributes}>
    <${RoomFields} room=${room} knownTags=${knownTags} />
  <//>`;
}

const RoomRow = ({ room, knownTags }) => html`<tr>
  <td><a href="#/rooms/${room.roomId}"><strong>${room.name}</strong></a><small>Id ${room.roomId}</small></td>
  <td>${room.buildingId && `Building ${room.buildingId}`}</td>
  <td>
    <${TagList} tags=${room.tags} />
    ${Object.entries(room.parameters).map(([name, value]) => html`<small>${name} = ${exact(value)}</small>`)}
  </td>
  <td class="actions">
    <${RoomFormButton} room=${room} knownTags=${knownTags} label="Edit" title="Edit the room" />
    <${Action}
      class="quiet"
      ask="Delete “${room.name}”? Its sensors stay, without a room."
      run=${() => change("DELETE", `site/rooms/${room.roomId}`)}
    >
      Delete
    <//>
  </td>
</tr>`;

export function Rooms() {
  const load = useLoad("site/rooms", 30);
  const [matches, searchBox] = useSearch("Find a room");
  const rooms = load.data ?? [];
  const knownTags = listTags(rooms);
  const matchingRooms = rooms.filter((room) => matches(room.name, room.roomId, ...room.tags));
  const [shownRooms, pager] = usePages(matchingRooms, ROOMS_PER_PAGE);
  const addButton = html`<${RoomFormButton} class="primary" label="Add a room" title="Add a room" knownTags=${knownTags} />`;
  const renderRooms = () =>
    shownRooms.length
      ? html`<${Table} columns=${["Room", "Building", "Tags and parameters", ""]}>
          ${shownRooms.map((room) => html`<${RoomRow} key=${room.roomId} ...${{ room, knownTags }} />`)}
        <//>`
      : html`<${Empty} title="No such room yet">Add one, then assign sensors to it.<//>`;
  return html`<${Section} title="Rooms" actions=${[searchBox, addButton]}>
    <${Loaded} load=${load}>${renderRooms}<//>${pager}
  <//>`;
}
