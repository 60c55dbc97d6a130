// Each factory's own limits for its Safety Score.
import { change, useLoad } from "../shared/api.js";
import { exact, metricName, span, unitOf } from "../shared/format.js";
import { Action, Field, FormButton, NumberInput, numberOrNull } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Checkbox } from "../shared/list-fields.js";
import { Empty, Loaded, Section, Table } from "../shared/parts.js";

const MEASUREMENTS = ["temperature", "humidity", "pressure"];
const LIMIT_LABELS = {
  lowFrom: "Loses points below",
  lowTo: "Warning below",
  highFrom: "Loses points above",
  highTo: "Warning above",
  dangerFrom: "Danger above",
};
/** The default low limits of these are placeholders that no reading reaches. */
const UNREACHABLE_LIMITS = { temperature: -273, humidity: -1 };

const getLimitsPath = (factoryId) => `site/factories/${encodeURIComponent(factoryId)}/limits`;

/** Throws, in the labels of the form, unless `limits` of `measurement` are paired and in order. */
function validateLimits(measurement, limits) {
  const quoteLabel = (key) => `“${LIMIT_LABELS[key]}”`;
  for (const keys of [
    ["lowFrom", "lowTo"],
    ["highFrom", "highTo"],
  ]) {
    if (keys.filter((key) => limits[key] === null).length === 1) {
      throw new Error(
        `${measurement}: fill in both ${keys.map(quoteLabel).join(" and ")}, or neither`,
      );
    }
  }
  const keys = ["lowTo", "lowFrom", "highFrom", "highTo"].filter((key) => limits[key] !== null);
  const index = keys.findIndex((key, index) => limits[key] >= limits[keys[index + 1]]);
  if (index >= 0) {
    throw new Error(
      `${measurement}: ${quoteLabel(keys[index])} must be less than ${quoteLabel(keys[index + 1])}`,
    );
  }
}

function buildLimits(values, defaults) {
  const body = { infra: !!values.infra, interval: numberOrNull(values.interval) };
  for (const measurement of MEASUREMENTS) {
    const keys = Object.keys(defaults[measurement]);
    body[measurement] = Object.fromEntries(
      keys.map((key) => [key, numberOrNull(values[`${measurement}.${key}`])]),
    );
    validateLimits(measurement, body[measurement]);
  }
  return body;
}

function LimitFields({ limits = {}, defaults }) {
  const renderLimit = (
    measurement,
    [key, defaultLimit],
  ) => html`<${Field} key=${key} label=${LIMIT_LABELS[key]}>
    <${NumberInput}
      name="${measurement}.${key}"
      placeholder=${defaultLimit <= UNREACHABLE_LIMITS[measurement] ? "none" : defaultLimit}
      defaultValue=${limits[measurement]?.[key]}
    />
  <//>`;
  const renderMeasurement = (measurement) => html`<fieldset key=${measurement}>
    <legend><strong>${metricName(measurement)} (${unitOf(measurement)})</strong></legend>
    <div class="pair">${Object.entries(defaults[measurement]).map((entry) => renderLimit(measurement, entry))}</div>
  </fieldset>`;
  return html`
    <small>An empty field keeps the default that it shows.</small>
    ${MEASUREMENTS.map(renderMeasurement)}
    <${Field} label="Reports every (seconds)">
      <${NumberInput} name="interval" min=${1} max=${86_400} placeholder=${defaults.interval} defaultValue=${limits.interval} />
    <//>
    <${Checkbox} name="infra" label="It reports the state of its computers" defaultChecked=${limits.infra ?? true} />
  `;
}

function describeLimits(limits) {
  const describeMeasurement = (measurement) => {
    const parts = Object.entries(limits[measurement]).map(
      ([key, value]) => `${LIMIT_LABELS[key].toLowerCase()} ${exact(value)} ${unitOf(measurement)}`,
    );
    return `${metricName(measurement)}: ${parts.join(", ")}`;
  };
  return [
    ...MEASUREMENTS.filter((measurement) => limits[measurement]).map(describeMeasurement),
    limits.interval && `Reports every ${span(limits.interval)}`,
    limits.infra === false && "Does not report the state of its computers",
  ].filter(Boolean);
}

function FactoryRow({ factory: { factoryId, limits, version }, defaults }) {
  const path = getLimitsPath(factoryId);
  const lines = describeLimits(limits ?? {});
  const saveLimits = (values, version) =>
    change("PUT", path, buildLimits(values, defaults), { version });
  return html`<tr>
    <td><strong>${factoryId}</strong></td>
    <td>${lines.length ? lines.map((line) => html`<div>${line}</div>`) : "The default limits"}</td>
    <td class="actions">
      <${FormButton} label="Edit" title="Limits of ${factoryId}" version=${version} submit=${saveLimits}>
        <${LimitFields} limits=${limits} defaults=${defaults} />
      <//>
      ${
        limits &&
        html`<${Action}
          class="quiet"
          ask="Remove ${factoryId} and its limits? If it sends messages, they are scored with the default limits."
          run=${() => change("DELETE", path)}
        >
          Remove
        <//>`
      }
    </td>
  </tr>`;
}

function renderFactories([{ factories, defaults }, scoredFactories]) {
  const factoriesById = new Map([
    ...scoredFactories.map((it) => [it.factory_id, { factoryId: it.factory_id }]),
    ...factories.map((it) => [it.factoryId, it]),
  ]);
  if (!factoriesById.size) {
    return html`<${Empty} title="No factory">Each appears here with its first message.<//>`;
  }
  return html`<${Table} columns=${["Factory", "Limits", ""]}>
    ${[...factoriesById].map(([id, factory]) => html`<${FactoryRow} key=${id} ...${{ factory, defaults }} />`)}
  <//>`;
}

export function Factories() {
  const load = useLoad(["site/factory-limits", "site/factories"], 30);
  function addFactory(values) {
    const factoryId = values.factoryId.trim();
    const [{ factories, defaults }] = load.data;
    if (factories.some((factory) => factory.factoryId === factoryId)) {
      throw new Error(`“${factoryId}” is already listed`);
    }
    return change("PUT", getLimitsPath(factoryId), buildLimits(values, defaults));
  }
  const addButton =
    load.data &&
    html`<${FormButton} label="Add a factory" title="Add a factory" submit=${addFactory}>
      <${Field} label="Factory id" hint="As its messages spell it."><input name="factoryId" required /><//>
      <${LimitFields} defaults=${load.data[0].defaults} />
    <//>`;
  return html`<${Section} title="Factories" actions=${addButton}>
    <${Loaded} load=${load}>${renderFactories}<//>
  <//>`;
}
