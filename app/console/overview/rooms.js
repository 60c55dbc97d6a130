// One page of rooms. The API searches and sorts them, so a refresh is small on any site.
import { useEffect, useRef, useState } from "preact/hooks";
import { useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { count } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Pager, Section } from "../shared/parts.js";
import { useIsAdmin } from "../shared/session.js";
import { AlarmNotice, getChartedValues, RoomCard } from "./room-card.js";

const PAGE_SIZE = 12;
const CHART_POINTS = 24;

function buildChartPath(rooms) {
  const parameters = rooms
    .filter((room) => room.values?.length)
    .flatMap((room) => [
      `roomId=${room.roomId}`,
      ...getChartedValues(room).map(({ metric }) => `metric=${encodeURIComponent(metric)}`),
    ]);
  const query = [...new Set(parameters)].sort().join("&");
  return query && `site/history?series=false&points=${CHART_POINTS}&${query}`;
}

function Cards({ rooms, ...state }) {
  const { data, error } = useLoad(buildChartPath(rooms), 15);
  const renderCard = (room) => html`<${RoomCard} room=${room} history=${data} ...${state} />`;
  return html`
    <div class="cards">${renderRows(rooms, (room) => room.roomId, renderCard)}</div>
    ${error && !state.outdated && html`<p class="notice warn">The charts are not updated: ${error.message}.</p>`}
  `;
}

/** The site's worst alarm, and the alarms that no room's card shows. */
function AlarmBanner({ worstAlarm, otherAlarms, alarmCount }) {
  if (!worstAlarm) return null;
  const alarms = [worstAlarm, ...otherAlarms.filter(({ id }) => id !== worstAlarm.id)];
  const total = html` · <a href="#/alarms">${count(alarmCount, "open alarm")}</a>`;
  const renderAlarm = (alarm) => html`<${AlarmNotice} alarm=${alarm}>
    ${alarm.roomName && ` in ${alarm.roomName}`}${alarm === worstAlarm && total}
  <//>`;
  return html`<div class="stack tight" role="group" aria-label="Worst alarms">
    ${renderRows(alarms, (alarm) => alarm.id, renderAlarm)}
  </div>`;
}

function NoRooms({ search, isAdmin }) {
  if (search)
    return html`<${Empty} title="No room matches">Try a part of its name, its id or a tag.<//>`;
  return html`<${Empty} title="No rooms yet">
    ${isAdmin && html`<a href="#/setup/guide">Set up the site</a>: connect a broker and place its sensors.`}
  <//>`;
}

export function Rooms({ isVerified }) {
  const [{ search, offset }, setQuery] = useState({ search: "", offset: 0 });
  const isAdmin = useIsAdmin();
  const load = useLoad(
    `site/overview?${new URLSearchParams({ limit: PAGE_SIZE, offset, search })}`,
    3,
  );
  // The previous page stays while another one loads, so that typing does not flicker.
  const shownLoad = useRef(load);
  if (load.at || load.error) shownLoad.current = load;
  useEffect(() => {
    if (offset > 0 && load.data?.rooms.length === 0) setQuery({ search, offset: 0 });
  }, [load.data]);

  const renderOverview = (overview, outdated) => html`
    <${AlarmBanner} ...${overview} />
    ${
      overview.unassignedSensorCount > 0 &&
      html`<p class="notice">
        No rule sees ${count(overview.unassignedSensorCount, "sensor")} without a room.
        ${isAdmin && html` <a href="#/setup/sensors">Assign sensors</a>`}
      </p>`
    }
    ${
      overview.rooms.length
        ? html`<${Cards} rooms=${overview.rooms} ...${{ outdated, isVerified }} />`
        : html`<${NoRooms} ...${{ search, isAdmin }} />`
    }
    <${Pager}
      offset=${offset}
      size=${PAGE_SIZE}
      total=${overview.roomCount}
      setOffset=${(offset) => setQuery({ search, offset })}
    />
  `;
  const searchBox = html`<input
    type="search"
    aria-label="Find a room"
    placeholder="Find a room"
    maxlength="255"
    onInput=${({ target }) => setQuery({ search: target.value, offset: 0 })}
  />`;
  return html`<${Section} title="Rooms" actions=${searchBox}>
    <${Loaded} load=${shownLoad.current}>${renderOverview}<//>
  <//>`;
}
