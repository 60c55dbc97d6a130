// The dialog that maps a payload key to a metric in a device profile, with a live preview.
import { useState } from "preact/hooks";
import { Select } from "../setup/fields.js";
import { change, getVersion, useLoad } from "../shared/api.js";
import { useDialog } from "../shared/dialogs.js";
import { describeError } from "../shared/errors.js";
import { metricName, reading } from "../shared/format.js";
import { Field, Form, NumberInput } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { splitList } from "../shared/list-fields.js";
import { usePreview } from "../shared/preview.js";
import { getSensorName, getSensorPath } from "./state.js";

const NEW_METRIC = " new";
const UNIT_CHOICES = {
  __proto__: null,
  temperature: ["°F", "K"],
  pressure: ["Pa", "kPa", "bar", "psi", "mmHg", "inHg"],
  co2: ["ppb", "%"],
  illumination: ["klx", "fc"],
  battery_voltage: ["mV"],
};

export const getProfilePath = (name) => `site/profiles/${encodeURIComponent(name)}`;

/** Returns the names of the metrics that a sensor can report and a rule can read. */
export const useMetrics = () => [
  ...new Set([
    ...(useLoad("site/ranges").data ?? []).map((it) => it.metric),
    "battery",
    "battery_voltage",
  ]),
];

/** `text` is JSON, unless the API has truncated it or the user has typed a word. */
function parseRawValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Returns the entry of a profile's `metrics` for `draft`. */
function buildMetricSpec(path, { unit, scale, offset, onValues, offValues }) {
  const values = Object.fromEntries([
    ...splitList(onValues).map((text) => [text, 1]),
    ...splitList(offValues).map((text) => [text, 0]),
  ]);
  return { path, values, unit: unit || null, scale: scale ?? 1, offset: offset ?? 0 };
}

function MappingResult({ preview: { data, error, isPending }, metric }) {
  if (error) return html`<p class="notice bad">${describeError(error)}</p>`;
  if (!data) return html`<p class="notice">Choose a metric to see the result.</p>`;
  if (isPending) return html`<p class="notice">Checking…</p>`;
  const result = data.keys.find((it) => it.reason === "profile" && it.metric);
  if (!result)
    return html`<p class="notice warn">This value gives no reading of ${metricName(metric)}.</p>`;
  const isValid = (result.status ?? "VALID") === "VALID";
  return html`<p class="notice ${isValid ? "good" : "warn"}">
    ${metricName(result.metric)}: <strong>${reading(result.metric, result.value)}</strong>
    ${!isValid && ". That is out of range, so no rule would see it."}
  </p>`;
}

function describeProfileEffect(sensor, profiles, name, metric) {
  const isExisting = Object.hasOwn(profiles, name);
  return [
    isExisting
      ? "This changes every sensor that uses the profile."
      : "A new profile. Other sensors of this model can be given it too.",
    isExisting &&
      metric in (profiles[name].metrics ?? {}) &&
      `It replaces the profile's mapping of ${metricName(metric)}.`,
    name !== sensor.profile &&
      Object.keys(profiles).length &&
      "Any other profile stops applying to this sensor.",
  ]
    .filter(Boolean)
    .join(" ");
}

function MappingForm({ unmappedKey: { key, rawValue }, sensor, profiles, close }) {
  const [draft, setDraft] = useState({
    choice: "",
    newMetric: "",
    unit: "",
    onValues: "",
    offValues: "",
    sample: rawValue,
    profileName: sensor.profile ?? getSensorName(sensor),
  });
  const updateDraft = (fields) => setDraft((previous) => ({ ...previous, ...fields }));
  const bindInput = (name) => ({
    value: draft[name],
    autocomplete: "off",
    onInput: (event) => updateDraft({ [name]: event.target.value }),
  });
  const metric = draft.choice === NEW_METRIC ? draft.newMetric.trim() : draft.choice;
  const profileName = draft.profileName.trim();
  const metrics = { [metric]: buildMetricSpec(key, draft) };
  const preview = usePreview(
    "site/inspect",
    metric && { payload: { [key]: parseRawValue(draft.sample) }, profile: { metrics } },
  );
  async function saveMapping(_values, version) {
    const stored = Object.hasOwn(profiles, profileName) ? profiles[profileName] : {};
    const profile = { ...stored, metrics: { ...stored.metrics, ...metrics } };
    await change("PUT", getProfilePath(profileName), profile, { version });
    if (sensor.profile !== profileName) {
      await change("PATCH", getSensorPath(sensor.devEui), { profile: profileName });
    }
    close();
  }
  const metricChoices = [
    ["", "Choose…"],
    ...useMetrics().map((name) => [name, metricName(name)]),
    [NEW_METRIC, "A new metric…"],
  ];
  const units = UNIT_CHOICES[metric];
  return html`<${Form} action="Save" version=${getVersion(profiles)} submit=${saveMapping}>
    <${Field} label="Metric">
      <${Select} required choices=${metricChoices} value=${draft.choice} onValue=${(choice) => updateDraft({ choice, unit: "" })} />
    <//>
    ${
      draft.choice === NEW_METRIC &&
      html`<${Field} label="Name of the new metric">
        <input required placeholder="soil_moisture" ...${bindInput("newMetric")} />
      <//>`
    }
    ${
      units &&
      html`<${Field} label="The sensor's unit">
        <${Select}
          choices=${[["", "Needs no conversion"], ...units.map((unit) => [unit, unit])]}
          value=${draft.unit}
          onValue=${(unit) => updateDraft({ unit })}
        />
      <//>`
    }
    <div class="pair">
      <${Field} label="Multiply by"><${NumberInput} placeholder="1" onValue=${(scale) => updateDraft({ scale })} /><//>
      <${Field} label="Then add"><${NumberInput} placeholder="0" onValue=${(offset) => updateDraft({ offset })} /><//>
    </div>
    <div class="pair">
      <${Field} label="Values that mean 1" hint="For a state: open, wet, occupied."><input ...${bindInput("onValues")} /><//>
      <${Field} label="Values that mean 0" hint="Closed, dry, vacant."><input ...${bindInput("offValues")} /><//>
    </div>
    <${Field} label="Try it on this value"><input ...${bindInput("sample")} /><//>
    <div role="status" aria-label="Preview"><${MappingResult} preview=${preview} metric=${metric} /></div>
    ${
      sensor.metrics.includes(metric) &&
      html`<p class="notice warn">The sensor already reports ${metricName(metric)}. This key replaces its source.</p>`
    }
    <${Field} label="Save in the device profile" hint=${describeProfileEffect(sensor, profiles, profileName, metric)}>
      <input required list="profile-names" ...${bindInput("profileName")} />
    <//>
    <datalist id="profile-names">${Object.keys(profiles).map((name) => html`<option value=${name} />`)}</datalist>
  <//>`;
}

export function MapKeyButton(properties) {
  const openDialog = useDialog(
    `Map “${properties.unmappedKey.key}”`,
    (close) => html`<${MappingForm} close=${close} ...${properties} />`,
  );
  return html`<button onClick=${() => openDialog()}>Map</button>`;
}
