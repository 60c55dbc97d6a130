// The keys in a sensor's messages that gave no metric.
import { useLoad } from "../shared/api.js";
import { metricName } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Ago, Loaded, Section, Table } from "../shared/parts.js";
import { MapKeyButton } from "./key-mapping.js";
import { getSensorPath } from "./state.js";

const REASON_LABELS = {
  unknown: "Its name is not that of a metric",
  unreadable: "Its value or unit cannot be read",
  ambiguous: "It may be another probe or quantity",
  superseded: "Another key gives this metric",
  excluded: "The profile takes this metric from another key",
};

function KeyRow({ unmappedKey, sensor, profiles }) {
  const { key, rawValue, reason, seenAt } = unmappedKey;
  const [mappedMetric] =
    Object.entries(profiles[sensor.profile]?.metrics ?? {}).find(([, it]) => it?.path === key) ??
    [];
  const isAwaitingUplink = mappedMetric && reason !== "unreadable";
  return html`<tr>
    <td><code>${key}</code></td>
    <td><code>${rawValue}</code><small><${Ago} at=${seenAt} /></small></td>
    <td>
      ${isAwaitingUplink ? `Gives ${metricName(mappedMetric)} from the next message` : REASON_LABELS[reason]}
    </td>
    <td class="actions"><${MapKeyButton} ...${{ unmappedKey, sensor, profiles }} /></td>
  </tr>`;
}

export function UnmappedKeys({ sensor }) {
  const load = useLoad([`${getSensorPath(sensor.devEui)}/unmapped-keys`, "site/profiles"], 5);
  function renderKeys([keys, profiles]) {
    if (!keys.length) return html`<p class="muted">None has been seen.</p>`;
    return html`
      <p class="muted">The sensor sends these, but no rule can read them until they are mapped to a metric.</p>
      <${Table} columns=${["Key", "Last value", "Why", ""]}>
        ${keys.map((it) => html`<${KeyRow} key=${it.key} unmappedKey=${it} ...${{ sensor, profiles }} />`)}
      <//>
    `;
  }
  return html`<${Section} title="Unmapped keys"><${Loaded} load=${load}>${renderKeys}<//><//>`;
}
