// Reports and CSV exports for chosen rooms, tags and days.
import { useState } from "preact/hooks";
import { useLoad } from "../shared/api.js";
import { downloadFile } from "../shared/download.js";
import { toast } from "../shared/events.js";
import { metricName } from "../shared/format.js";
import { Field, Form, NumberInput, numberOrNull, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Checkbox, CheckboxesField, listRoomChoices, splitList } from "../shared/list-fields.js";
import { Loaded, Page } from "../shared/parts.js";
import { buildQuery } from "../shared/query.js";
import { formatSiteTime } from "../shared/site-time.js";

const DOCUMENT_LABELS = {
  "report.html": "Report, to read or print",
  "readings.csv": "All readings, as a spreadsheet (CSV)",
  "alarms.csv": "All alarms, as a spreadsheet (CSV)",
};
const REPORT_HINT =
  "A chart, daily figures, each time outside the limits and each gap, per sensor.";
const METRICS = [
  "temperature",
  "humidity",
  "co2",
  "tvoc",
  "pm25",
  "pm10",
  "door",
  "leak",
  "occupancy",
];
const DEFAULT_PERIOD_MS = 6 * 86_400_000;

async function downloadDocument({ documentName, since, until, ...values }) {
  const [min, max] = [values.min, values.max].map((text) => numberOrNull(text ?? ""));
  const metric = values.metric?.trim();
  if (until < since) throw new Error("the last day must not be before the first day");
  if ((min ?? max) !== null && !metric)
    throw new Error("choose the metric that the limits are for");
  const query = buildQuery({
    roomId: JSON.parse(values.rooms),
    devEui: values.devEui,
    tag: splitList(values.tags),
    metric,
    since,
    until,
    min,
    max,
  });
  const fileName = documentName.replace(".", `-${since}-to-${until}.`);
  await downloadFile(`site/reports/${documentName}?${query}`, fileName);
  toast(`Downloaded ${fileName}`);
}

const LimitFields = () => html`
  <div class="pair">
    <${Field} label="Lower limit (optional)"><${NumberInput} name="min" /><//>
    <${Field} label="Upper limit (optional)"><${NumberInput} name="max" /><//>
  </div>
  <small>Without these, the report uses the limits of the rules.</small>
`;

function ReportForm({ rooms, timezone, query: { roomId, devEui } }) {
  const [documentName, setDocumentName] = useState("report.html");
  const isReport = documentName === "report.html";
  const formatDay = (milliseconds) => formatSiteTime(new Date(milliseconds), timezone).slice(0, 10);
  const today = formatDay(Date.now());
  return html`<${Form} class="card stack report-form" action="Download" submit=${downloadDocument}>
    <${Field} label="Document" hint=${isReport ? REPORT_HINT : null}>
      <select name="documentName" onInput=${(event) => setDocumentName(event.target.value)}>
        ${options(DOCUMENT_LABELS, documentName)}
      </select>
    <//>
    <div class="pair">
      <${Field} label="First day" hint="In ${timezone}.">
        <input name="since" type="date" required max=${today} defaultValue=${formatDay(Date.now() - DEFAULT_PERIOD_MS)} />
      <//>
      <${Field} label="Last day"><input name="until" type="date" required defaultValue=${today} /><//>
    </div>
    ${devEui && html`<${Checkbox} name="devEui" value=${devEui} label="Sensor ${devEui}" defaultChecked />`}
    <${CheckboxesField} name="rooms" label="Rooms" choices=${listRoomChoices(rooms)} defaultValue=${roomId ? [Number(roomId)] : []} />
    <${Field} label="Tags of rooms or sensors" hint="With no room, sensor or tag, it covers the whole site.">
      <input name="tags" placeholder="Separated by commas" />
    <//>
    <${Field} label="Metric (optional)"><input name="metric" list="report-metrics" autocomplete="off" /><//>
    <datalist id="report-metrics">
      ${METRICS.map((metric) => html`<option value=${metric}>${metricName(metric)}</option>`)}
    </datalist>
    ${isReport && html`<${LimitFields} />`}
  <//>`;
}

export const ReportsPage = ({ query }) => html`<${Page} title="Reports">
  <${Loaded} load=${useLoad(["site/rooms", "site/settings"])}>
    ${([rooms, { timezone }]) => html`<${ReportForm} key=${buildQuery(query)} ...${{ rooms, timezone, query }} />`}
  <//>
<//>`;
