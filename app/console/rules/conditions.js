// A rule's conditions: each is a comparison of a metric with a limit, or a free formula.
import { useState } from "preact/hooks";
import { useMetrics } from "../sensors/key-mapping.js";
import { Select } from "../setup/fields.js";
import { metricName, reading, STATE_LABELS, unitOf } from "../shared/format.js";
import { Field } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { formatEditableNumber, parseNumber } from "../shared/numbers.js";

const MAX_CONDITIONS = 20;
const FORMULA = " formula";
const OPERATOR_LABELS = {
  ">": "is above",
  ">=": "is at least",
  "<": "is below",
  "<=": "is at most",
  "==": "is",
  "!=": "is not",
};
const COMPARISON = /^\s*([a-z_]\w*)\s*([<>]=?|[=!]=)\s*(-?\d+(?:\.\d+)?|[a-z_]\w*)\s*$/i;

export const formatLimit = (limit) =>
  Number.isNaN(Number(limit ?? Number.NaN)) ? (limit ?? "") : formatEditableNumber(Number(limit));

/** Returns the parameter name or the number in `text`, or null if it is blank. */
export const parseLimit = (text) =>
  /^\s*[a-z_]\w*\s*$/i.test(text) ? text.trim() : parseNumber(text);

/** Returns the form state of `expression`. */
export function parseCondition(expression) {
  const [, metric = FORMULA, operator = ">", limit] = COMPARISON.exec(expression) ?? [];
  return {
    key: Symbol("condition"),
    metric,
    operator,
    limit: formatLimit(limit),
    formula: expression,
  };
}

export const createCondition = () => ({ ...parseCondition(""), metric: "temperature" });

/** Returns the expression of `condition`. Throws if it is incomplete or its limit is invalid. */
export function buildExpression({ metric, operator, limit, formula }) {
  if (!(metric === FORMULA ? formula : limit).trim()) throw new Error("fill in each condition");
  return metric === FORMULA ? formula : `${metric} ${operator} ${parseLimit(limit)}`;
}

/** Returns `expression` in words, such as "CO₂ is above 1000 ppm", if it is a simple comparison. */
export function describeCondition(expression) {
  const [, metric, operator, limit] = COMPARISON.exec(expression) ?? [];
  if (!metric) return expression;
  const stateLabel =
    metric in STATE_LABELS && /^[01]$/.test(limit) && reading(metric, Number(limit)).toLowerCase();
  const limitText = /^[a-z_]/i.test(limit) ? limit : `${limit} ${unitOf(metric)}`.trim();
  return `${metricName(metric)} ${OPERATOR_LABELS[operator]} ${stateLabel || limitText}`;
}

function ComparisonFields({ condition: { metric, operator, limit }, update }) {
  const stateLabels = /^[01]$/.test(limit) && STATE_LABELS[metric];
  const unit = unitOf(metric);
  return html`
    <${Field} label="Comparison">
      <${Select} choices=${Object.entries(OPERATOR_LABELS)} value=${operator} onValue=${(operator) => update({ operator })} />
    <//>
    ${
      stateLabels
        ? html`<${Field} label="State">
            <${Select} choices=${Object.entries(stateLabels)} value=${limit} onValue=${(limit) => update({ limit })} />
          <//>`
        : html`<${Field} label=${unit ? `Limit (${unit})` : "Limit"}>
            <input required size="12" autocomplete="off" value=${limit} onInput=${(event) => update({ limit: event.target.value })} />
          <//>`
    }
  `;
}

function ConditionRow({ condition, label, metrics, update, remove }) {
  const [initialMetric] = useState(condition.metric);
  const names = [...new Set([...metrics, "dew_point", initialMetric])].filter(
    (name) => name !== FORMULA,
  );
  function selectMetric(metric) {
    if (metric === FORMULA) {
      return update({
        metric,
        formula: `${condition.metric} ${condition.operator} ${condition.limit}`,
      });
    }
    if (metric in STATE_LABELS) return update({ metric, operator: "==", limit: "1" });
    update(condition.metric in STATE_LABELS ? { metric, operator: ">", limit: "" } : { metric });
  }
  return html`<div class="row fields" role="group" aria-label=${label}>
    <${Field} label="Metric">
      <${Select}
        choices=${[...names.map((name) => [name, metricName(name)]), [FORMULA, "A formula…"]]}
        value=${condition.metric}
        onValue=${selectMetric}
      />
    <//>
    ${
      condition.metric === FORMULA
        ? html`<div class="grow"><${Field} label="Formula">
            <input
              required
              placeholder="temperature > outdoor_temperature + 5"
              value=${condition.formula}
              onInput=${(event) => update({ formula: event.target.value })}
            />
          <//></div>`
        : html`<${ComparisonFields} condition=${condition} update=${update} />`
    }
    ${remove && html`<button type="button" class="quiet" aria-label="Remove ${label}" onClick=${remove}>✕</button>`}
  </div>`;
}

export function Conditions({ conditions, onChange }) {
  const metrics = useMetrics();
  const renderCondition = (condition, index) => html`<${ConditionRow}
    key=${condition.key}
    label="Condition ${index + 1}"
    update=${(fields) => onChange(conditions.with(index, { ...condition, ...fields }))}
    remove=${conditions.length > 1 && (() => onChange(conditions.toSpliced(index, 1)))}
    ...${{ condition, metrics }}
  />`;
  return html`
    ${conditions.map(renderCondition)}
    <div class="row">
      <button type="button" disabled=${conditions.length >= MAX_CONDITIONS} onClick=${() => onChange([...conditions, createCondition()])}>
        Add a condition
      </button>
      <small>All must hold. A limit is a number or the name of a parameter.</small>
    </div>
  `;
}
