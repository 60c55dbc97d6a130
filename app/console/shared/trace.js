// Why a flow fires, in words.
import { renderRows } from "./boundary.js";
import { exact, metricName, moment, number, reading, STATE_LABELS, sentence } from "./format.js";
import { html } from "./html.js";
import { Badge } from "./parts.js";

const OUTCOMES = {
  TRUE: ["True", "good"],
  FALSE: ["False", "info"],
  NO_DATA: ["No data", "warn"],
  UNKNOWN: ["Unknown", "warn"],
  BLOCKED: ["Not reached", ""],
  FIRED: ["Fired", "bad"],
  HELD: ["Firing", "bad"],
  REACHED: ["Reached", "warn"],
};
const VERDICTS = {
  inactive: ["Off", ""],
  waiting: ["Waiting", ""],
  failing: ["Failing", "bad"],
  stale: ["Stale", "warn"],
  unscheduled: ["Off schedule", ""],
  firing: ["Firing", "bad"],
  no_data: ["No data", "warn"],
  quiet: ["Quiet", "good"],
};

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

/** Recorded steps have snake_case keys, and live ones camelCase. */
export const readSteps = (steps) =>
  steps.map((step) =>
    Object.fromEntries(Object.entries(step).map(([key, it]) => [camel(key), it])),
  );

export function Verdict({ verdict, isVerified = true }) {
  const [text, tone] = verdict === "quiet" && !isVerified ? ["Not verified"] : VERDICTS[verdict];
  return html`<${Badge} tone=${tone}>${text}<//>`;
}

export function Outcome({ step }) {
  const [text, tone] = OUTCOMES[step.outcome];
  return html`<${Badge} tone=${tone}>${text}<//>`;
}

/** A flow needs a unit even for a metric that has none, and "-" stands for that. */
export const unitText = (nodeType, unit = "") =>
  `${unit === "-" ? "" : unit}${nodeType === "GRADIENT" && !unit.endsWith("/s") ? "/s" : ""}`;

export function why(step) {
  if (step.cooldownUntil) return `Cooldown until ${moment(step.cooldownUntil)}`;
  if (step.reason) return sentence(step.reason);
  if (step.outcome === "UNKNOWN") return "A condition before it has no data";
  if (step.value === undefined) return "";
  if (step.metric in STATE_LABELS && ["THRESHOLD", "DURATION"].includes(step.nodeType)) {
    return `${metricName(step.metric)}: ${reading(step.metric, step.value).toLowerCase()}`;
  }
  const is = step.outcome === "TRUE" ? "is" : "is not";
  // Rounding must not make it say that 1000 is > 1000.
  const value =
    number(step.value) === exact(step.threshold) ? exact(step.value) : number(step.value);
  const measured =
    `${metricName(step.metric)} ${value} ${unitText(step.nodeType, step.unit)}`.trim();
  return `${measured} ${is} ${step.operator} ${exact(step.threshold)}`;
}

/** A step without an outcome holds only the reason for which an alarm was cleared. */
const renderStep = (step) => html`<li>
  <span><strong>${step.name}</strong> <span class="muted">${why(step)}</span></span>
  ${step.outcome && html`<${Outcome} step=${step} />`}
</li>`;

export function Steps({ steps }) {
  const shownSteps = steps.filter((step) => step.nodeType !== "START");
  return html`<ul class="list">${renderRows(shownSteps, (_, index) => index, renderStep, "li")}</ul>`;
}
