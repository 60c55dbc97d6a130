// The state of readings, rooms and alarms as badges. Green means that it was verified just now.
import { count } from "./format.js";
import { html } from "./html.js";
import { Badge } from "./parts.js";

// Label, tone and explanation, by a reading's `state` or a room's `condition`.
const STATES = {
  current: ["Current", "good"],
  live: ["Live", "good"],
  late: ["Late", "warn", "A sensor has not reported for a while."],
  stale: ["Stale", "warn", "A reading is too old for rules to use."],
  invalid: ["Invalid reading", "warn", "A sensor sends an impossible value, which rules ignore."],
  incomplete: ["Sensor not heard", "warn", "A sensor of this room has sent no reading."],
  failing: ["Rule failing", "bad", "A rule of this room cannot run."],
  unwatched: ["Not watched", "warn", "No rule watches the readings of this room."],
  empty: ["No sensors", "", "It has no sensor."],
};
const UNVERIFIED = ["Not verified", "", "sitewatch cannot confirm that readings are processed."];
export const SEVERITY_TONES = { critical: "bad", warning: "warn", info: "info" };

function describeState(state, isVerified) {
  const description = STATES[state];
  return description[1] === "good" && !isVerified ? UNVERIFIED : description;
}

export function ReadingState({ reading, isVerified = true }) {
  const [label, tone, explanation] = describeState(reading.state, isVerified);
  return html`<${Badge} tone=${tone} title=${explanation}>${label}<//>`;
}

/** An acknowledged alarm whose value is back to normal needs no attention. */
export const getAlarmTone = ({ severity, acknowledgedAt, isClearing }) =>
  acknowledgedAt && isClearing ? "" : SEVERITY_TONES[severity];

export const describeAlarmProgress = ({ acknowledgedAt, isClearing }) =>
  [acknowledgedAt && "acknowledged", isClearing && "clearing"].filter(Boolean).join(", ");

/** Returns the label, tone and explanation of the condition of `room`. */
export function describeCondition({ condition, alarms, alarmCount }, isVerified) {
  if (condition !== "alarm") return describeState(condition, isVerified);
  const activeAlarm = alarms.find(getAlarmTone);
  if (!activeAlarm && alarms.length === alarmCount) return ["Acknowledged, clearing", ""];
  return [count(alarmCount, "alarm"), SEVERITY_TONES[(activeAlarm ?? alarms[0]).severity]];
}
