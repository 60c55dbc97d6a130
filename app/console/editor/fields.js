// A node's form, made from the JSON Schema of its type.
import { getFieldLabel } from "../shared/errors.js";
import { metricName, words } from "../shared/format.js";
import { Field, NumberInput, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { describeFault } from "./faults.js";

export const SYMBOLS = { GT: ">", GTE: "≥", LT: "<", LTE: "≤", EQ: "=", NEQ: "≠" };
const HIDDEN_FIELDS = ["nodeType", "x", "y"];
const PARAMETER_FIELDS = ["threshold", "average", "clearThreshold"];
// These replace schema descriptions that name codes.
const HINTS = {
  alertType: "A comfort limit is urgent. A ventilation recommendation goes into a digest.",
  severity: "By default: critical for a leak, info for ventilation, otherwise warning.",
};

/** The number or parameter name that a condition compares with, whatever its type calls it. */
export const limitOf = (config, { required, properties }) =>
  config[required.find((name) => properties[name].type === "number")] ?? null;

function renderSelect(name, choices, value, isOptional, set) {
  const getLabel = (choice) =>
    SYMBOLS[choice] ?? (name === "measurementType" ? metricName : words)(choice);
  const labels = Object.fromEntries(
    [...choices, value].filter(Boolean).map((it) => [it, getLabel(it)]),
  );
  return html`<select value=${value ?? ""} onInput=${({ target }) => set(target.value || null)}>
    ${options(isOptional ? { "": "Default", ...labels } : labels)}
  </select>`;
}

function renderInput(name, field, value, isOptional, set) {
  const { type, enum: choices, minimum, maximum, maxLength } = field.anyOf?.[0] ?? field;
  if (choices) return renderSelect(name, choices, value, isOptional, set);
  if (type === "string") {
    return html`<input value=${value ?? ""} maxlength=${maxLength} onInput=${({ target }) => set(target.value)} />`;
  }
  if (typeof value === "string") return html`<input disabled value=${value} />`;
  const limits = { min: minimum, max: maximum, integer: type === "integer" };
  return html`<${NumberInput} defaultValue=${Number.isNaN(value) ? null : value} onValue=${set} ...${limits} />`;
}

function ParameterChoice({ label, value, parameters, set }) {
  const names = Object.keys(parameters).map((name) => [name, `The parameter ${name}`]);
  const labels = { "": "A fixed number", ...Object.fromEntries(names) };
  return html`<select
    aria-label="Source of ${label}"
    value=${typeof value === "string" ? value : ""}
    onInput=${({ target }) => set(target.value || (parameters[value] ?? null))}
  >
    ${options(labels)}
  </select>`;
}

export function ConfigFields({ schema, config, parameters, faults, set }) {
  const isOptional = (name) => !schema.required.includes(name);
  const rankField = (name) => (isOptional(name) ? 2 : Number(name === "unit"));
  const renderField = (name) => {
    const [field, label, value] = [schema.properties[name], getFieldLabel(name), config[name]];
    const fault = faults.find((fault) => fault.field === `nodeConfig.${name}`);
    const setValue = (value) => set(name, value);
    const acceptsParameter = PARAMETER_FIELDS.includes(name) && Object.keys(parameters).length > 0;
    return html`<div class="stack tight" key=${name}>
      <${Field}
        label="${label}${isOptional(name) ? " (optional)" : ""}"
        hint=${HINTS[name] ?? field.description}
        fault=${fault && describeFault(fault)}
      >
        ${renderInput(name, field, value, isOptional(name), setValue)}
      <//>
      ${acceptsParameter && html`<${ParameterChoice} set=${setValue} ...${{ label, value, parameters }} />`}
    </div>`;
  };
  return Object.keys(schema.properties)
    .filter((name) => !HIDDEN_FIELDS.includes(name))
    .sort((a, b) => rankField(a) - rankField(b))
    .map(renderField);
}
