// Tries the draft on the room's history or on a file, and charts where it would have fired.
import { useState } from "preact/hooks";
import { call } from "../shared/api.js";
import { Chart } from "../shared/chart.js";
import { count, exact, metricName, moment, unitOf, words } from "../shared/format.js";
import { Field, Form, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Section, usePages } from "../shared/parts.js";
import { findNode, logicOf } from "./draft.js";
import { refuseGaps, rethrowFault } from "./faults.js";
import { limitOf } from "./fields.js";

const SOURCES = { 24: "Last 24 hours", 168: "Last 7 days", 720: "Last 30 days", file: "A file" };
const FILE_OPTIONS = {
  dates: ["Dates", { "": "Detect", dmy: "Day first", mdy: "Month first" }],
  decimal: ["Decimal mark", { "": "Detect", point: "Point", comma: "Comma" }],
  encoding: ["Encoding", { "": "UTF-8", "utf-16": "UTF-16", cp1252: "Windows-1252" }],
};
const FIRINGS_PER_PAGE = 12;

function remarks({ draft, noData, rejected, rejectedCount, leftOut, unusedColumns, failure }) {
  const unread = rejected.map((it) => `line ${it.line} (${it.detail || words(it.reason)})`);
  const left = Object.entries(leftOut).map(
    ([reason, amount]) => `${words(reason)}: ${exact(amount)}`,
  );
  return [
    failure && `The flow failed: ${failure}`,
    ...Object.entries(noData).map(
      ([id, reason]) => `“${findNode(draft, Number(id)).nodeName}” was never judged: ${reason}.`,
    ),
    rejectedCount && `${count(rejectedCount, "line")} could not be read: ${unread.join(", ")}.`,
    left.length && `Left out. ${left.join(", ")}.`,
    unusedColumns.length && `Columns that name no metric: ${unusedColumns.join(", ")}.`,
  ].filter(Boolean);
}

function MetricChart({ metric, series, result, schemas }) {
  const limits = result.draft.nodes
    .filter((node) => node.nodeType !== "GRADIENT")
    .filter((node) => node.nodeConfig.measurementType?.toLowerCase() === metric.toLowerCase())
    .map((node) => limitOf(node.nodeConfig, schemas[node.nodeType]))
    .map((limit) => result.draft.parameters[limit] ?? limit);
  const marks = {
    limits,
    moments: result.alerts.map((alert) => alert.at),
    periods: result.alarms.map((alarm) => [alarm.openedAt, alarm.clearedAt]),
  };
  // A door that is left open sends nothing more, and its alerts must still be on the chart.
  const end = Math.max(...marks.moments) + 60;
  const held = (points) =>
    metric === "door" && end > points.at(-1)[0] ? [...points, [end, points.at(-1)[1]]] : points;
  return html`
    <h3>${metricName(metric)} <span class="muted">${unitOf(metric)}</span></h3>
    <${Chart}
      label="${metricName(metric)} with ${count(result.alertCount, "alert")} marked"
      lines=${series.map(({ devEui, points }) => ({ label: devEui, points: held(points) }))}
      stepped=${metric === "door"}
      marks=${marks}
      version=${result}
    />
  `;
}

function Result({ result, schemas, shown, show }) {
  const { alerts, alertCount, uplinks, series } = result;
  const [firings, pager] = usePages(alerts, FIRINGS_PER_PAGE);
  const notes = remarks(result).map((text) => html`<p class="notice warn">${text}</p>`);
  if (!uplinks) {
    return html`<${Empty} title="No readings to try it on">
        Choose a longer period, or upload a file with readings of this room.
      <//>
      ${notes}`;
  }
  const times = series.flatMap(({ points }) => [points[0][0], points.at(-1)[0]]);
  const firing = (alert) => html`<button
    aria-pressed=${alert === shown}
    title=${alert.title}
    onClick=${() => show(alert === shown ? undefined : { alert, logic: logicOf(result.draft) })}
  >
    ${moment(alert.at)}
  </button>`;
  return html`
    <p role="status">
      <strong>${alertCount ? `Would have fired ${count(alertCount, "time")}` : "Would not have fired"}</strong>
      ${` on ${count(uplinks, "uplink")}`}
      ${times.length > 0 && ` from ${moment(Math.min(...times))} to ${moment(Math.max(...times))}`}.
      ${alertCount > alerts.length && ` The first ${alerts.length} are shown.`}
    </p>
    ${notes}
    ${[...Map.groupBy(series, (it) => it.metric)].map(
      ([metric, series]) =>
        html`<${MetricChart} key=${metric} ...${{ metric, series, result, schemas }} />`,
    )}
    ${
      alertCount > 0 &&
      html`<p class="muted">
        Red lines are alerts, and shaded periods open alarms. Drag to zoom, double-click to go back.
        Choose an alert to see its trace.
      </p>
      <div class="row" role="group" aria-label="Alerts">${firings.map(firing)}</div>
      ${pager}`
    }
  `;
}

export function Backtest({ roomId, draft, ...shared }) {
  const [source, setSource] = useState("168");
  const [result, setResult] = useState();
  async function submit(values) {
    setResult();
    shared.show();
    refuseGaps(draft);
    const path = `site/rooms/${roomId}/backtest`;
    const upload = new FormData();
    upload.set("flow", JSON.stringify(draft));
    for (const [name, value] of Object.entries(values)) if (value) upload.set(name, value);
    const answer = await (source === "file"
      ? call("POST", `${path}/upload`, upload)
      : call("POST", `${path}?hours=${source}`, draft)
    ).catch(rethrowFault);
    setResult({ ...answer, draft });
  }
  const isOld = result && logicOf(result.draft) !== logicOf(draft);
  return html`<${Section} title="Backtest">
    <div class="card stack">
      <${Form} class="row fields" action="Run backtest" submit=${submit}>
        <${Field} label="Try the draft on">
          <select onInput=${(event) => setSource(event.target.value)}>${options(SOURCES, source)}</select>
        <//>
        ${
          source === "file" &&
          html`<${Field} label="CSV or JSON Lines"><input type="file" name="file" required /><//>
          ${Object.entries(FILE_OPTIONS).map(
            ([name, [label, choices]]) =>
              html`<${Field} label=${label}><select name=${name}>${options(choices)}</select><//>`,
          )}`
        }
      <//>
      ${isOld && html`<p class="notice warn">The draft has changed since. Run the backtest again.</p>`}
      ${
        result
          ? html`<div class="stack ${isOld ? "outdated" : ""}"><${Result} result=${result} ...${shared} /></div>`
          : html`<p class="muted">See where it would have fired. Nothing is saved and no alert is sent.</p>`
      }
    </div>
  <//>`;
}
