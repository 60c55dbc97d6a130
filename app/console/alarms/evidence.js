// The values that opened or cleared an alarm.

import { Causes } from "../shared/causes.js";
import { exact, moment, span, words } from "../shared/format.js";
import { html } from "../shared/html.js";
import { readSteps, Steps } from "../shared/trace.js";

function renderTraceValue([name, value]) {
  let text = typeof value === "number" ? exact(value) : words(`${value}`);
  if (value && name.endsWith("_at")) text = moment(value);
  if (value && name.endsWith("_seconds")) text = span(value);
  return html`<li><span>${words(name.replace(/_seconds$/, ""))}</span><strong>${text}</strong></li>`;
}

/** The trace of an alarm that was cleared without an evaluation has only a `reason`. */
export const listEvaluatedSteps = (trace) =>
  trace.filter((step) => Object.keys(step).some((key) => key !== "reason"));

export function Evidence({ alarm, trace }) {
  if (alarm.flowKey) return html`<${Steps} steps=${readSteps(trace)} />`;
  if (alarm.factoryId) return html`<${Causes} causes=${trace} />`;
  return html`<ul class="list">${Object.entries(trace.at(-1)).map(renderTraceValue)}</ul>`;
}
