// Device profiles. A sensor's page adds mappings to them.
import { getProfilePath } from "../sensors/key-mapping.js";
import { change, getVersion, useLoad } from "../shared/api.js";
import { exact, metricName } from "../shared/format.js";
import { Action, Field, FormButton } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { CheckboxesField, splitList } from "../shared/list-fields.js";
import { Empty, Loaded, Section, Table } from "../shared/parts.js";

function describeMapping([metric, spec]) {
  if (!spec) return `${metricName(metric)} is never read`;
  return [
    `${metricName(metric)} from ${spec.path ?? metric}`,
    ...Object.entries(spec.values ?? {}).map(([text, value]) => `${text} = ${value}`),
    "scale" in spec && `times ${exact(spec.scale)}`,
    spec.unit && `in ${spec.unit}`,
    spec.offset && `plus ${exact(spec.offset)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function ProfileRow({ name, profile: { match = [], metrics = {} }, version }) {
  const mappings = Object.entries(metrics);
  function saveProfile(values, version) {
    const removedMetrics = JSON.parse(values.removedMetrics);
    const body = {
      match: splitList(values.match),
      metrics: Object.fromEntries(mappings.filter(([metric]) => !removedMetrics.includes(metric))),
    };
    return change("PUT", getProfilePath(name), body, { version });
  }
  return html`<tr>
    <td><strong>${name}</strong><small>${match.length > 0 && `Models ${match.join(", ")}`}</small></td>
    <td>${mappings.map((mapping) => html`<div>${describeMapping(mapping)}</div>`)}</td>
    <td class="actions">
      <${FormButton} label="Edit" title="Edit “${name}”" version=${version} submit=${saveProfile}>
        <${Field} label="Applies to these models" hint="As the network server names them, separated by commas. * matches any text.">
          <input name="match" placeholder="LHT65*" defaultValue=${match.join(", ")} />
        <//>
        <${CheckboxesField} name="removedMetrics" label="Remove mappings" choices=${mappings.map((it) => [it[0], describeMapping(it)])} />
      <//>
      <${Action} class="quiet" ask="Delete “${name}”?" run=${() => change("DELETE", getProfilePath(name))}>Delete<//>
    </td>
  </tr>`;
}

function renderProfiles(profiles) {
  const rows = Object.entries(profiles).map(
    ([name, profile]) =>
      html`<${ProfileRow} key=${name} version=${getVersion(profiles)} ...${{ name, profile }} />`,
  );
  return rows.length
    ? html`<${Table} columns=${["Profile", "Mappings", ""]}>${rows}<//>`
    : html`<${Empty} title="No device profile">
        Most devices need none. If a value is missing, open its <a href="#/setup/sensors">sensor</a> and map the key.
      <//>`;
}

export const Profiles = () => html`<${Section} title="Device profiles">
  <${Loaded} load=${useLoad("site/profiles", 30)}>${renderProfiles}<//>
<//>`;
