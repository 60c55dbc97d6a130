// Numbers, times and codes as people read them. Times are epoch seconds.

const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, useGrouping: "min2" });
const EXACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 10, useGrouping: "min2" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const SPANS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
const METRICS = {
  __proto__: null, // a site may call a metric "constructor"
  leak: ["Leak"],
  co2: ["CO₂", "ppm"],
  temperature: ["Temperature", "°C"],
  humidity: ["Humidity", "%"],
  door: ["Door"],
  tvoc: ["TVOC"],
  illumination: ["Light", "lx"],
  pressure: ["Pressure", "hPa"],
  pm25: ["PM2.5", "µg/m³"],
  pm10: ["PM10", "µg/m³"],
  occupancy: ["Occupancy"],
  battery: ["Battery", "%"],
  battery_voltage: ["Battery voltage", "V"],
};
/** The words for 0 and 1 of each built-in state metric. */
export const STATE_LABELS = {
  __proto__: null,
  door: ["Closed", "Open"],
  leak: ["Dry", "Wet"],
  occupancy: ["Vacant", "Occupied"],
};

export const number = (value) =>
  Math.abs(value) < 1000 ? NUMBER.format(value) : exact(Math.round(value));
export const exact = (value) => EXACT.format(value);
export const moment = (at) => MOMENT.format(at * 1000);
export const seconds = (isoTime) => Date.parse(isoTime) / 1000;
export const count = (amount, noun) => `${exact(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function span(length) {
  const [size, unit] = SPANS.find(([size]) => length >= size) ?? SPANS.at(-1);
  return `${+(length / size).toFixed(1)} ${unit}`;
}

export function ago(at) {
  const age = Date.now() / 1000 - at;
  const [size, unit] = SPANS.find(([size]) => age >= size) ?? [];
  return age < 10 ? "just now" : `${Math.floor(age / size)} ${unit} ago`;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** "SENSOR_SILENT" and "sensorSilent" become "Sensor silent". */
export const words = (code) =>
  sentence(
    code
      .replace(/([a-z])([A-Z])/g, "$1 $2")
      .replaceAll("_", " ")
      .toLowerCase(),
  );

export const metricName = (metric) => METRICS[metric.toLowerCase()]?.[0] ?? words(metric);
/** The title of a sensor's alarm starts with a metric's code. */
export const alarmTitle = ({ title }) =>
  sentence(title.replace(/^(co2|tvoc|pm25|pm10|battery_voltage)\b/, metricName));
export const unitOf = (metric) => METRICS[metric.toLowerCase()]?.[1] ?? "";

export function reading(metric, value) {
  if (metric in STATE_LABELS && [0, 1].includes(value)) return STATE_LABELS[metric][value];
  return `${number(value)} ${unitOf(metric)}`.trim();
}

/** Sorts metric names: what people look at first, first. */
export function byImportance(a, b) {
  const order = [...Object.keys(METRICS), ...[a, b].sort()];
  return order.indexOf(a) - order.indexOf(b);
}
