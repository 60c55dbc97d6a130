// Transformations of the history API's series for charts.
import { byImportance } from "../shared/format.js";

const intersectPeriods = (periods, otherPeriods) =>
  periods.flatMap(([from, to]) =>
    otherPeriods
      .map(([otherFrom, otherTo]) => [Math.max(from, otherFrom), Math.min(to, otherTo)])
      .filter(([start, end]) => start < end),
  );

const getLastTimestamp = ({ points }) => points.at(-1)?.[0] ?? 0;

/** Joins the series that one sensor has for one metric in several rooms. The latest room leads. */
function mergeRooms(parts) {
  const sorted = parts.toSorted((a, b) => getLastTimestamp(a) - getLastTimestamp(b));
  return {
    ...sorted.at(-1),
    points: sorted.flatMap((part) => part.points).sort(([a], [b]) => a - b),
    // A state that is held in the previous room ends where the next room's readings start.
    periods: sorted.flatMap((part, index) =>
      part.periods
        .map(([from, to, value]) => [
          from,
          Math.min(to, sorted[index + 1]?.periods[0]?.[0] ?? to),
          value,
        ])
        .filter(([from, to]) => from < to),
    ),
    gaps: sorted.map((part) => part.gaps).reduce(intersectPeriods),
  };
}

export const getSeriesKey = ({ devEui, metric }) => JSON.stringify([devEui, metric]);

/** Returns one series per sensor and metric, the most important metric first. */
export function groupSeries(allSeries) {
  const partsByKey = new Map();
  for (const series of allSeries) {
    const key = getSeriesKey(series);
    partsByKey.set(key, [...(partsByKey.get(key) ?? []), series]);
  }
  return [...partsByKey.values()].map(mergeRooms).sort((a, b) => byImportance(a.metric, b.metric));
}

/** Returns the metrics that opened `alarm`; none if it concerns the whole sensor. */
export const listAlarmMetrics = ({ metric, trace }) => [
  ...new Set([metric, ...trace.map((step) => step.metric)].filter(Boolean)),
];

export function isAlarmOfSeries(alarm, { devEui, metric }) {
  const metrics = listAlarmMetrics(alarm);
  return (alarm.devEui ?? devEui) === devEui && (!metrics.length || metrics.includes(metric));
}

/** Returns the columns time, maximum, mean and minimum, with a row of nulls in each gap. */
export function buildColumns({ points, gaps }) {
  const rows = [...points, ...gaps.map(([from, to]) => [(from + to) / 2, null, null, null])];
  rows.sort(([a], [b]) => a - b);
  return [0, 3, 2, 1].map((index) => rows.map((row) => row[index]));
}
