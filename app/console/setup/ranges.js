// What a working sensor can report: for each metric, and for single sensors.
import { change, useLoad } from "../shared/api.js";
import { exact, metricName, unitOf } from "../shared/format.js";
import { Action, Field, FormButton, NumberInput, numberOrNull, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Badge, Loaded, Section, Table } from "../shared/parts.js";

function pathOf(metric, devEui) {
  const owner = devEui ? `site/sensors/${encodeURIComponent(devEui)}` : "site";
  return `${owner}/ranges/${encodeURIComponent(metric)}`;
}

const save = ({ metric, devEui, min, max }, version) =>
  change(
    "PUT",
    pathOf(metric, devEui),
    { min: numberOrNull(min), max: numberOrNull(max) },
    { version },
  );

const getSensorName = ({ name, deviceName, devEui }) => name ?? deviceName ?? devEui;

const Bounds = ({ min, max }) => html`<div class="pair">
  <${Field} label="Lowest" hint="Empty: no limit."><${NumberInput} name="min" defaultValue=${min} /><//>
  <${Field} label="Highest"><${NumberInput} name="max" defaultValue=${max} /><//>
</div>`;

function describe(min, max, unit) {
  if (min === null) return max === null ? "any value" : `up to ${exact(max)} ${unit}`;
  return max === null ? `from ${exact(min)} ${unit}` : `${exact(min)} to ${exact(max)} ${unit}`;
}

function Range({ metric, min = null, max = null, custom, sensor, version }) {
  const devEui = sensor?.devEui;
  return html`<tr>
    <td><strong>${metricName(metric)}</strong><small>${sensor && getSensorName(sensor)}</small></td>
    <td>
      ${describe(min, max, unitOf(metric))}${" "}
      ${custom && html`<${Badge} tone="info">Changed<//>`}
    </td>
    <td class="actions">
      ${
        (custom || sensor) &&
        html`<${Action} class="quiet" run=${() => change("DELETE", pathOf(metric, devEui))}>Reset<//>`
      }
      <${FormButton}
        label="Edit"
        title="Range of ${metricName(metric)}"
        version=${sensor?.version ?? version}
        submit=${(values, version) => save({ ...values, metric, devEui }, version)}
      >
        <${Bounds} min=${min} max=${max} />
      <//>
    </td>
  </tr>`;
}

function content([ranges, sensors]) {
  const metrics = Object.fromEntries(ranges.map(({ metric }) => [metric, metricName(metric)]));
  const own = sensors.flatMap((sensor) =>
    Object.entries(sensor.ranges).map(([metric, bounds]) => ({ metric, sensor, ...bounds })),
  );
  const row = (range) =>
    html`<${Range} key="${range.metric} ${range.sensor?.devEui}" ...${range} />`;
  const add = html`<${FormButton} label="Add a sensor's range" title="A sensor's own range" submit=${save}>
    <${Field} label="Sensor id" hint="Type a part of its name or id, and choose it.">
      <input name="devEui" required list="range-sensors" autocomplete="off" />
    <//>
    <datalist id="range-sensors">
      ${sensors.map((sensor) => html`<option value=${sensor.devEui}>${getSensorName(sensor)}</option>`)}
    </datalist>
    <${Field} label="Metric"><select name="metric">${options(metrics)}</select><//>
    <${Bounds} />
  <//>`;
  return html`<${Section} title="Ranges" actions=${add}>
    <p class="muted">
      A reading outside its range counts as a sensor fault, and no flow sees it. Comfort limits belong in flows.
    </p>
    <${Table} columns=${["Metric", "Range", ""]}>${[...ranges, ...own].map(row)}<//>
  <//>`;
}

export const Ranges = () =>
  html`<${Loaded} load=${useLoad(["site/ranges", "site/sensors?limit=10000"])}>${content}<//>`;
