// Why a factory loses points, in words.
import { exact, number, reading, sentence, span, words } from "./format.js";
import { html } from "./html.js";

const DETECTIONS = ["fire", "fall", "bend"];
const FIELD_LABELS = {
  data_freshness: "Data",
  device_availability: "Devices",
  node_status: "Nodes ready",
  pod_health: "Workloads ready",
};
const FRESHNESS_TEXTS = {
  no_factory_state: "no readings have arrived",
  no_readings: "the readings are empty",
  warning: "late",
  critical: "very late",
};

function describeFreshness(value) {
  if (typeof value === "number") return `${span(value)} old`;
  const [, seconds] = /^stale_over_(\d+)/.exec(value) ?? [];
  return seconds ? `older than ${span(Number(seconds))}` : (FRESHNESS_TEXTS[value] ?? "missing");
}

/** Returns the label and the value of a cause. `state` is the factory's latest readings. */
function describeCause({ field, value }, state) {
  if (field === "ai_event_rate") {
    const names = DETECTIONS.filter((name) => value > 0 && state?.[`${name}_score`] === value);
    const label = names.join(" and ") || (value > 0 ? "detection" : "abnormal sound");
    return [sentence(label), value > 0 && `score ${exact(value)}`];
  }
  const label = FIELD_LABELS[field] ?? words(field);
  if (field === "data_freshness") return [label, describeFreshness(value)];
  return [label, typeof value === "number" ? reading(field, value) : value?.replaceAll("_", " ")];
}

export function Causes({ causes, state }) {
  const renderCause = (cause) => {
    const [label, value] = describeCause(cause, state);
    const effect =
      cause.source === "gate" ? "caps the score" : `−${number(cause.contribution)} points`;
    return html`<li>
      <span>${label} <span class="muted">${value}</span></span>
      <span class="muted">${effect}</span>
    </li>`;
  };
  return html`<ul class="list">${causes.map(renderCause)}</ul>`;
}
