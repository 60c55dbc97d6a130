// The chart of one metric of one sensor, with its figures as text.
import { buildPlotOptions, drawLimits, fillPeriods, getColour, Plot } from "../shared/chart.js";
import { count, exact, metricName, number, reading, span } from "../shared/format.js";
import { html } from "../shared/html.js";
import { buildColumns } from "./series.js";

const STATE_CHART_HEIGHT = 110;
const BAR_POSITION = { top: 0.25, bottom: 0.85 };
const OPERATOR_LABELS = {
  ">": "above",
  ">=": "at or above",
  "<": "below",
  "<=": "at or below",
  "=": "at",
  "!=": "other than",
};

const sumSeconds = (periods) => periods.reduce((sum, [from, to]) => sum + to - from, 0);
const listActivePeriods = ({ periods }) => periods.filter(([, , value]) => value);
const appendUnit = (text, { unit }) => `${text} ${unit ?? ""}`.trim();

function drawGapsAndAlarms(plot, { gaps }, alarms) {
  const alarmPeriods = alarms.map((alarm) => [alarm.openedAt, alarm.clearedAt]);
  fillPeriods(plot, gaps, { colour: "muted", alpha: 0.22 });
  fillPeriods(plot, alarmPeriods, { colour: "bad", alpha: 0.1 });
  fillPeriods(plot, alarmPeriods, { colour: "bad", bottom: 0.035 });
}

function buildLinePlot(series, alarms, period) {
  const limits = series.limits.map((limit) => limit.value);
  const colour = getColour("series-0");
  const bandColour = `color-mix(in srgb, ${colour} 30%, transparent)`;
  const buildLine = (label, stroke, width) => ({
    label,
    stroke,
    width,
    value: (_, value) => (value === null ? "–" : number(value)),
    points: { size: 5, fill: stroke, show: false, filter: listIsolatedIndexes },
  });
  const options = buildPlotOptions({
    series: [
      buildLine("Highest", bandColour, 1),
      buildLine("Mean", colour, 1.5),
      buildLine("Lowest", bandColour, 1),
    ],
    period,
    limits,
    draw(plot) {
      drawGapsAndAlarms(plot, series, alarms);
      drawLimits(plot, limits, "bad");
    },
  });
  return [{ ...options, bands: [{ series: [1, 3], fill: bandColour }] }, buildColumns(series)];
}

/** Returns the indexes of the values that have no neighbour, which a line would not show. */
function listIsolatedIndexes(plot, seriesIndex) {
  const values = plot.data[seriesIndex];
  const hasValue = (index) => typeof values[index] === "number";
  return [...values.keys()].filter(
    (index) => hasValue(index) && !hasValue(index - 1) && !hasValue(index + 1),
  );
}

function buildStatePlot(series, alarms, period) {
  const options = buildPlotOptions({
    series: [{}],
    period,
    bounds: [0, 1],
    yAxis: { splits: () => [] },
    draw(plot) {
      drawGapsAndAlarms(plot, series, alarms);
      fillPeriods(plot, series.periods, { colour: "series-0", top: 0.82, bottom: 0.85 });
      fillPeriods(plot, listActivePeriods(series), { colour: "series-0", ...BAR_POSITION });
    },
  });
  return [
    { ...options, height: STATE_CHART_HEIGHT, legend: { show: false }, cursor: { show: false } },
    [period, [null, null]],
  ];
}

function describeValues(series) {
  if (series.isState) {
    const periods = listActivePeriods(series);
    const label = reading(series.metric, 1);
    if (!periods.length) return `${label}: never`;
    return `${label}: ${count(periods.length, "time")}, about ${span(sumSeconds(periods))} in all`;
  }
  const minimum = Math.min(...series.points.map(([, low]) => low));
  const maximum = Math.max(...series.points.map(([, , , high]) => high));
  return `Lowest ${number(minimum)}, highest ${appendUnit(number(maximum), series)}`;
}

function Legend({ series, alarms }) {
  const limitLabels = new Set(
    (series.isState ? [] : series.limits).map(
      ({ operator, value }) => `${OPERATOR_LABELS[operator]} ${appendUnit(exact(value), series)}`,
    ),
  );
  const { gaps } = series;
  return html`<ul class="chart-legend">
    <li class="key-values">${describeValues(series)}</li>
    ${limitLabels.size > 0 && html`<li class="key-limit">Limit: ${[...limitLabels].join(", ")}</li>`}
    ${alarms.length > 0 && html`<li class="key-alarm">${count(alarms.length, "alarm")}</li>`}
    ${gaps.length > 0 && html`<li class="key-gap">No data for ${span(sumSeconds(gaps))}</li>`}
  </ul>`;
}

/** `series` is one item of `groupSeries`, `period` is `[since, until]`. */
export function SeriesChart({ series, alarms, period, sensorName, version }) {
  const title = metricName(series.metric);
  const buildPlot = () => (series.isState ? buildStatePlot : buildLinePlot)(series, alarms, period);
  return html`<article class="card stack tight" aria-label=${[title, sensorName].join(" ").trim()}>
    <div class="heading"><h3>${title}</h3><small>${sensorName}</small></div>
    <${Plot} label="${title}. ${describeValues(series)}" ...${{ buildPlot, version }} />
    <${Legend} series=${series} alarms=${alarms} />
  </article>`;
}
