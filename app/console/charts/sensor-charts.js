// The charts of a sensor, or of each sensor in a room.
import { useState } from "preact/hooks";
import { useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Section, usePages } from "../shared/parts.js";
import { buildQuery, formatIsoTime } from "../shared/query.js";
import { getSeriesKey, groupSeries, isAlarmOfSeries } from "./series.js";
import { SeriesChart } from "./series-chart.js";

const PERIOD_LABELS = {
  6: "6 hours",
  24: "24 hours",
  72: "3 days",
  168: "7 days",
  720: "30 days",
  8760: "1 year",
};
const DEFAULT_HOURS = "24";
const POINT_COUNT = 288;
const ALARM_LIMIT = 1000;
const CHARTS_PER_PAGE = 12;
const REFRESH_SECONDS = 15;
const RADIO_METRICS = ["rssi", "snr"];

function ChartGrid({ history, alarms, isShown, getSensorName }) {
  const [shownSeries, pager] = usePages(
    groupSeries(history.series).filter(isShown),
    CHARTS_PER_PAGE,
  );
  if (!shownSeries.length) {
    return html`<${Empty} title="No readings in this period">
      They appear a few seconds after a sensor sends them.
    <//>`;
  }
  const periodAlarms = alarms.filter((alarm) => (alarm.clearedAt ?? Infinity) >= history.since);
  const renderChart = (series) => html`<${SeriesChart}
    series=${series}
    alarms=${periodAlarms.filter((alarm) => isAlarmOfSeries(alarm, series))}
    period=${[history.since, history.until]}
    sensorName=${getSensorName?.(series)}
    version=${history}
  />`;
  return html`
    <div class="cards wide charts">${renderRows(shownSeries, getSeriesKey, renderChart)}</div>
    ${pager}
    ${alarms.length === ALARM_LIMIT && html`<small>Only the newest ${ALARM_LIMIT} alarms are marked.</small>`}
  `;
}

/** Loads and draws the history for `subject` (`roomId` or `devEui`) and `historyQuery`. */
export function HistoryCharts({
  subject,
  historyQuery,
  alarmsSince,
  isShown = () => true,
  getSensorName,
}) {
  const load = useLoad(
    [
      `site/history?${buildQuery({ ...subject, ...historyQuery, points: POINT_COUNT })}`,
      `site/alarms?${buildQuery({ ...subject, since: formatIsoTime(alarmsSince), limit: ALARM_LIMIT })}`,
    ],
    REFRESH_SECONDS,
  );
  return html`<${Loaded} load=${load}>
    ${([history, alarms]) => html`<${ChartGrid} ...${{ history, alarms, isShown, getSensorName }} />`}
  <//>`;
}

function ReadingsSection({ subject, ...chartProperties }) {
  const [hours, setHours] = useState(DEFAULT_HOURS);
  const [mountedAt] = useState(Date.now() / 1000);
  const actions = html`
    <a href="#/reports?${buildQuery(subject)}">Report or export</a>
    <select aria-label="Period" onInput=${(event) => setHours(event.target.value)}>
      ${options(PERIOD_LABELS, hours)}
    </select>
  `;
  return html`<${Section} title="Readings" actions=${actions}>
    <${HistoryCharts}
      subject=${subject}
      historyQuery=${{ hours }}
      alarmsSince=${mountedAt - hours * 3600}
      ...${chartProperties}
    />
  <//>`;
}

export const SensorCharts = ({ devEui }) => html`<${ReadingsSection} subject=${{ devEui }} />`;

export const RoomCharts = ({ roomId }) => html`<${ReadingsSection}
  subject=${{ roomId }}
  isShown=${(series) => !RADIO_METRICS.includes(series.metric)}
  getSensorName=${(series) => series.name ?? series.devEui}
/>`;
