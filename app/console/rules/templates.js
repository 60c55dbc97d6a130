// Rules to start from. `metric` is what a sensor must report for the rule to be recommended.

import { SENSORS_PATH } from "../sensors/forms.js";
import { useLoad } from "../shared/api.js";

const buildRange = (dayOfWeek, startTime, endTime) => ({ dayOfWeek, startTime, endTime });

export const RULE_TEMPLATES = [
  {
    key: "leak",
    metric: "leak",
    rule: { title: "Water leak", when: ["leak == 1"], severity: "critical", cooldown: "30m" },
  },
  {
    key: "freezer",
    metric: "temperature",
    rule: {
      title: "A freezer is warm",
      sensorTags: ["freezer"],
      when: ["temperature > -15"],
      for: "20m",
      within: "1h",
      clearAt: -17,
      severity: "critical",
    },
  },
  {
    key: "ventilation",
    metric: "co2",
    rule: {
      title: "Open a window",
      description: "CO₂ is above the room's limit, by default 1000 ppm, for 10 minutes.",
      when: ["co2 > co2_limit"],
      parameters: { co2_limit: 1000 },
      for: "10m",
      severity: "info",
      alertType: "VENTILATION_RECOMMEND",
    },
  },
  {
    key: "hot",
    metric: "temperature",
    rule: { title: "The room is too hot", when: ["temperature > 28"], for: "15m", clearAt: 27 },
  },
  {
    key: "cold",
    metric: "temperature",
    excludedTag: "freezer",
    rule: { title: "The room is too cold", when: ["temperature < 17"], for: "15m", clearAt: 18 },
  },
  {
    key: "condensation",
    metric: "humidity",
    excludedTag: "freezer",
    rule: {
      title: "Condensation risk",
      description: "The air is within 3 °C of its dew point.",
      when: ["temperature - dew_point < 3"],
      for: "30m",
      clearAt: 4,
      cooldown: "6h",
    },
  },
  {
    key: "door",
    metric: "door",
    rule: { title: "A door was left open", when: ["door == 1"], for: "10m" },
  },
  {
    key: "after-hours",
    metric: "door",
    rule: {
      title: "A door is open after hours",
      description: "A door is open for 10 minutes outside 07:00 to 19:00 on working days.",
      when: ["door == 1"],
      for: "10m",
      schedules: [
        buildRange("WEEKDAYS", "00:00:00", "07:00:00"),
        buildRange("WEEKDAYS", "19:00:00", "24:00:00"),
        buildRange("WEEKEND", "00:00:00", "24:00:00"),
        buildRange("HOLIDAY", "00:00:00", "24:00:00"),
      ],
    },
  },
  {
    key: "battery",
    metric: "battery",
    rule: {
      title: "Replace a sensor's battery",
      when: ["battery < 15"],
      clearAt: 30,
      severity: "info",
      cooldown: "1d",
    },
  },
];

/**
 * Returns the templates, the recommended ones first. `sensorCount` is the number of sensors that
 * one would read, and `hasConflict` is true if it would also read a sensor with its `excludedTag`.
 */
export function useTemplates() {
  const sensors = (useLoad(SENSORS_PATH, 30).data ?? []).filter((sensor) => sensor.roomId);
  return RULE_TEMPLATES.map((template) => {
    const { metric, excludedTag, rule } = template;
    const readSensors = sensors.filter(
      ({ metrics, tags }) =>
        metrics.includes(metric) && (rule.sensorTags?.some((tag) => tags.includes(tag)) ?? true),
    );
    const hasConflict = readSensors.some((sensor) => sensor.tags.includes(excludedTag));
    return { ...template, sensorCount: readSensors.length, hasConflict };
  }).sort((a, b) => !a.sensorCount - !b.sensorCount);
}
