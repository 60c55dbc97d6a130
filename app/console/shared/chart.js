// Time charts, drawn by uPlot.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { moment, number } from "./format.js";
import { html } from "./html.js";

const DARK_SCHEME = matchMedia("(prefers-color-scheme: dark)");
const LINE_COLOUR_COUNT = 4;
const GAP_STEP_COUNT = 4;
const DOOR_AXIS = { splits: () => [0, 1], values: () => ["Closed", "Open"] };
const TIME_SERIES = { value: (_, timestamp) => (timestamp === null ? "–" : moment(timestamp)) };

export const getColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Returns `points` as two columns, with a null where they stop for much longer than usual. */
function buildColumns(points, isStepped) {
  const steps = points.slice(1).map(([timestamp], index) => timestamp - points[index][0]);
  const maxStep = isStepped
    ? Infinity
    : GAP_STEP_COUNT * steps.toSorted((a, b) => a - b)[(steps.length * 0.75) | 0];
  const rows = points.flatMap((point, index) =>
    steps[index] > maxStep ? [point, [point[0] + 1, null]] : [point],
  );
  return [rows.map(([timestamp]) => timestamp), rows.map(([, value]) => value)];
}

/**
 * Fills each `[from, to]` of `periods`, at least `minWidth` CSS pixels wide. A null `to` is the end
 * of the axis. `top` and `bottom` are fractions of the plot's height.
 */
export function fillPeriods(
  plot,
  periods,
  { colour, alpha = 1, top = 0, bottom = 1, minWidth = 2 },
) {
  const { ctx, bbox, scales } = plot;
  const getX = (timestamp) => plot.valToPos(timestamp, "x", true);
  ctx.save();
  ctx.fillStyle = getColour(colour);
  ctx.globalAlpha = alpha;
  for (const [from, to] of periods) {
    const [start, end] = [Math.max(from, scales.x.min), Math.min(to ?? Infinity, scales.x.max)];
    if (start > end) continue;
    const width = Math.max(getX(end) - getX(start), minWidth * uPlot.pxRatio);
    ctx.fillRect(getX(start), bbox.top + top * bbox.height, width, (bottom - top) * bbox.height);
  }
  ctx.restore();
}

/** Draws a dashed horizontal line at each of `limits` that the y axis covers. */
export function drawLimits(plot, limits, colour) {
  const { ctx, bbox, scales } = plot;
  const pixel = uPlot.pxRatio;
  ctx.save();
  ctx.fillStyle = getColour(colour);
  for (const limit of limits.filter((limit) => limit >= scales.y.min && limit <= scales.y.max)) {
    for (let left = bbox.left; left < bbox.left + bbox.width; left += 8 * pixel) {
      ctx.fillRect(left, plot.valToPos(limit, "y", true), 4 * pixel, pixel);
    }
  }
  ctx.restore();
}

/** Returns uPlot options. The y axis is `bounds`, or else fits the data and `limits`. */
export function buildPlotOptions({ series, small, period, bounds, limits = [], yAxis, draw }) {
  const axis = {
    show: !small,
    stroke: getColour("muted"),
    font: `12px ${getColour("font")}`,
    grid: { stroke: getColour("line"), width: 1 },
    ticks: { show: false },
  };
  const fitRange = (_, low, high) =>
    uPlot.rangeNum(Math.min(low, ...limits), Math.max(high, ...limits), 0.1, true);
  return {
    height: small ? 28 : 190,
    padding: small ? [2, 2, 2, 2] : [10, 16, 0, 0],
    legend: { show: !small },
    cursor: { show: !small, y: false, drag: { x: !period } },
    scales: { x: period ? { range: period } : {}, y: { range: bounds ?? fitRange } },
    axes: [
      { ...axis, space: 70, size: 40 },
      { ...axis, size: 56, values: (_, ticks) => ticks.map(number), ...yAxis },
    ],
    series: [TIME_SERIES, ...series],
    hooks: { draw: draw ? [draw] : [] },
  };
}

/** Draws the `[options, columns]` that `buildPlot` returns, again whenever `version` changes. */
export function Plot({ label, version, buildPlot }) {
  const container = useRef();
  const [isDark, setDark] = useState(DARK_SCHEME.matches);
  useLayoutEffect(() => {
    const element = container.current;
    const [options, columns] = buildPlot();
    const plot = new uPlot({ ...options, width: element.clientWidth }, columns, element);
    const observer = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: plot.height }),
    );
    observer.observe(element);
    const updateScheme = () => setDark(DARK_SCHEME.matches);
    DARK_SCHEME.addEventListener("change", updateScheme);
    return () => {
      DARK_SCHEME.removeEventListener("change", updateScheme);
      observer.disconnect();
      plot.destroy();
    };
  }, [version, isDark]);
  return html`<div class="chart" role="img" aria-label=${label} ref=${container}></div>`;
}

function drawMarks(plot, { limits, moments, periods }) {
  drawLimits(plot, limits, "muted");
  const instants = moments.map((timestamp) => [timestamp, timestamp]);
  fillPeriods(plot, instants, { colour: "bad", minWidth: 1.5 });
  fillPeriods(plot, periods, { colour: "bad", alpha: 0.1 });
}

/**
 * `lines` are {label, points: [[time, value]]}. `period` and `bounds` fix the axes. `marks` has
 * `limits` (values), `moments` (times) and `periods`. A door reports on change, so its values are
 * `stepped`, or `dotted` if they are means, which must not be held.
 */
export function Chart({ label, version, lines, small, stepped, dotted, period, bounds, marks }) {
  const buildSeries = ({ label, points }, index) => ({
    label,
    stroke: getColour(`series-${index % LINE_COLOUR_COUNT}`),
    width: 1.5,
    points: { show: dotted || points.length < (small ? 2 : 30), size: small ? 4 : 6 },
    ...(dotted && { paths: () => null }),
    ...(stepped && { paths: uPlot.paths.stepped({ align: 1 }) }),
  });
  const buildPlot = () => [
    buildPlotOptions({
      series: lines.map(buildSeries),
      small,
      period,
      bounds,
      limits: marks?.limits,
      draw: marks && ((plot) => drawMarks(plot, marks)),
      ...((stepped || dotted) && { bounds: [-0.1, 1.1], yAxis: DOOR_AXIS }),
    }),
    uPlot.join(lines.map(({ points }) => buildColumns(points, stepped))),
  ];
  return html`<${Plot} ...${{ label, version, buildPlot }} />`;
}
