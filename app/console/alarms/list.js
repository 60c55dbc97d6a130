// A list of alarms. Each row links to the alarm's page.
import { change } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { alarmTitle, span } from "../shared/format.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Ago, usePages } from "../shared/parts.js";
import { buildQuery } from "../shared/query.js";
import { AlarmBadges, describeLocation, getAlarmTone } from "./labels.js";

const ALARMS_PER_PAGE = 25;

export const getAlarmPath = (alarmId) => `site/alarms/${encodeURIComponent(alarmId)}`;

function renderAlarm(alarm) {
  const { id, openedAt, clearedAt, acknowledgedAt } = alarm;
  const acknowledgeAlarm = () => change("POST", `${getAlarmPath(id)}/acknowledge`);
  return html`<li class="card alarm ${getAlarmTone(alarm)}">
    <div class="grow">
      <a href="#/alarms?${buildQuery({ id })}"><strong>${alarmTitle(alarm)}</strong></a>
      <p class="muted">${describeLocation(alarm)}</p>
    </div>
    <div class="row">
      <${AlarmBadges} alarm=${alarm} />
      <span class="muted">
        <${Ago} at=${openedAt} />${clearedAt && `, for ${span(clearedAt - openedAt)}`}
      </span>
    </div>
    ${!clearedAt && !acknowledgedAt && html`<${Action} run=${acknowledgeAlarm}>Acknowledge<//>`}
  </li>`;
}

export function AlarmList({ alarms }) {
  const [shownAlarms, pager] = usePages(alarms, ALARMS_PER_PAGE);
  return html`
    <ul class="stack tight alarms">
      ${renderRows(shownAlarms, (alarm) => alarm.id, renderAlarm, "li")}
    </ul>
    ${pager}
  `;
}
