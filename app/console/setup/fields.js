// Form fields that rooms, sensors, rules and inputs share.
import { useId, useState } from "preact/hooks";
import { Field, NumberInput } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Badge } from "../shared/parts.js";

const MAX_SUGGESTED_TAGS = 12;

export const listTags = (items) => [...new Set(items.flatMap((item) => item.tags))].sort();

export const TagList = ({ tags }) =>
  html`<span class="tags">${tags.map((tag) => html`<${Badge} key=${tag}>${tag}<//>`)}</span>`;

export function buildTagsHint(knownTags) {
  const examples = knownTags.slice(0, MAX_SUGGESTED_TAGS).join(", ");
  return `Separate tags with commas.${examples && ` In use: ${examples}.`}`;
}

/** A comma-separated list of tags, to be read with `splitList`. */
export const TagsField = ({ label, name, defaultValue = [], knownTags = [] }) =>
  html`<${Field} label=${label} hint=${buildTagsHint(knownTags)}>
    <input name=${name} autocomplete="off" defaultValue=${defaultValue.join(", ")} />
  <//>`;

const createParameterRow = (name = "", value = null) => ({ key: Symbol("parameter"), name, value });

export const listParameterRows = (parameters = {}) =>
  Object.entries(parameters).map(([name, value]) => createParameterRow(name, value));

/** Returns the parameters in `rows` by name. Throws if a row is incomplete or repeats a name. */
export function buildParameters(rows) {
  const parameters = new Map();
  for (const row of rows) {
    const name = row.name.trim().toLowerCase();
    if (!name || !Number.isFinite(row.value))
      throw new Error("each parameter needs a name and a number");
    if (parameters.has(name)) throw new Error(`the parameter “${name}” is listed twice`);
    parameters.set(name, row.value);
  }
  return Object.fromEntries(parameters);
}

/** Edits the `rows` of `listParameterRows`. `knownNames` are suggested. */
export function Parameters({ rows, onChange, knownNames = [] }) {
  const listId = useId();
  function renderRow(row, index) {
    const updateRow = (fields) => onChange(rows.with(index, { ...row, ...fields }));
    return html`<div key=${row.key} class="row inline fields">
      <${Field} label="Parameter">
        <input required list=${listId} value=${row.name} onInput=${(event) => updateRow({ name: event.target.value })} />
      <//>
      <${Field} label="Value">
        <${NumberInput} required defaultValue=${row.value} onValue=${(value) => updateRow({ value })} />
      <//>
      <button type="button" class="quiet" aria-label="Remove parameter ${index + 1}" onClick=${() => onChange(rows.toSpliced(index, 1))}>
        ✕
      </button>
    </div>`;
  }
  return html`
    ${rows.map(renderRow)}
    <div><button type="button" onClick=${() => onChange([...rows, createParameterRow()])}>Add a parameter</button></div>
    <datalist id=${listId}>${knownNames.map((name) => html`<option value=${name} />`)}</datalist>
  `;
}

/** A select for `choices`, which are `[value, label]` pairs. It keeps their order. */
export const Select = ({ choices, onValue, ...attributes }) =>
  html`<select onInput=${(event) => onValue(event.target.value)} ...${attributes}>
    ${choices.map(([value, label]) => html`<option key=${value} value=${value}>${label}</option>`)}
  </select>`;

/** A labelled `Select` that keeps its value when the page refreshes. */
export function SelectField({ label, hint, defaultValue, choices, ...attributes }) {
  const [value, setValue] = useState(`${defaultValue ?? choices[0]?.[0] ?? ""}`);
  const isListed = choices.some(([choice]) => `${choice}` === value);
  const allChoices = isListed ? choices : [[value, value], ...choices];
  return html`<${Field} label=${label} hint=${hint}>
    <${Select} choices=${allChoices} value=${value} onValue=${setValue} ...${attributes} />
  <//>`;
}
