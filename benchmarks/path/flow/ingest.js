// "On Start" code of the ingest node: parse, deduplicate, classify, validate and route.
const { parse: parseJson } = JSON;
const { parse: parseTime } = Date;
const { floor, max } = Math;
const NativeBuffer = Buffer;

const METRIC_BY_KEY = {
  TempC_SHT: "temperature",
  Hum_SHT: "humidity",
  BatV: "battery_voltage",
  magnet_status: "door",
};
const STATE_VALUES = { open: 1, close: 0 };
const RANGES = global.get("job").ranges;
const ROOM_ID_BY_SENSOR = new Map(Object.entries(global.get("job").roomIdBySensor));
const ANOMALY_COOLDOWN_MS = 7_200_000;
const sensors = new Map();

function readEnvelope(body) {
  const { deviceInfo: info, uplink_message: frame } = body;
  if (info) {
    const { devEui, deviceName, applicationId } = info;
    const { object: decoded, rxInfo: gateways, time, fCnt } = body;
    return { devEui, deviceName, applicationId, decoded, gateways, time, fCnt };
  }
  if (frame) {
    const ids = body.end_device_ids;
    return {
      devEui: ids.dev_eui.toLowerCase(),
      deviceName: ids.device_id,
      applicationId: ids.application_ids.application_id,
      decoded: frame.decoded_payload,
      gateways: frame.rx_metadata,
      time: body.received_at,
      fCnt: frame.f_cnt,
    };
  }
  const { devEUI, rxInfo } = body;
  return {
    devEui: devEUI.length === 16 ? devEUI : NativeBuffer.from(devEUI, "base64").toString("hex"),
    deviceName: body.deviceName,
    applicationId: body.applicationID,
    decoded: body.object ?? parseJson(body.objectJSON),
    gateways: rxInfo,
    time: body.publishedAt ?? rxInfo[0].time,
    fCnt: body.fCnt,
  };
}

// Returns true if the reading raises SENSOR_ANOMALY: the third in an hour or in a row.
function countOutOfRange(sensor, metric, timestamp) {
  const counts = (sensor.outOfRange[metric] ??= { hour: 0, inHour: 0, inRow: 0, alertedAt: 0 });
  const hour = floor(timestamp / 3_600_000);
  counts.inHour = counts.hour === hour ? counts.inHour + 1 : 1;
  counts.hour = hour;
  counts.inRow += 1;
  if (max(counts.inHour, counts.inRow) < 3) return false;
  if (timestamp - counts.alertedAt < ANOMALY_COOLDOWN_MS) return false;
  counts.alertedAt = timestamp;
  return true;
}

context.set("process", (msg) => {
  let uplink;
  try {
    uplink = readEnvelope(parseJson(msg.payload));
  } catch {
    return null;
  }
  const { devEui, decoded } = uplink;
  const timestamp = parseTime(uplink.time);
  let sensor = sensors.get(devEui);
  if (!sensor) sensors.set(devEui, (sensor = { fingerprints: [], outOfRange: {} }));
  if (sensor.fingerprints.includes(timestamp)) return null;
  if (sensor.fingerprints.push(timestamp) > 32) sensor.fingerprints.shift();

  const roomId = ROOM_ID_BY_SENSOR.get(devEui);
  const readings = [];
  const anomalies = [];
  const alerts = [];
  for (const key in decoded) {
    const metric = METRIC_BY_KEY[key] ?? key;
    const value = typeof decoded[key] === "string" ? STATE_VALUES[decoded[key]] : decoded[key];
    const range = RANGES[metric];
    if (range && (value < range[0] || value > range[1])) {
      anomalies.push({ metric, value });
      if (countOutOfRange(sensor, metric, timestamp)) {
        const nodeResults = [{ metricType: metric, threshold: range[1], value }];
        alerts.push({ alertType: "SENSOR_ANOMALY", alertTitle: metric, nodeResults });
      }
    } else {
      if (sensor.outOfRange[metric]) sensor.outOfRange[metric].inRow = 0;
      readings.push({ metric, value });
    }
  }
  const gateway = uplink.gateways.reduce((best, next) => (next.rssi > best.rssi ? next : best));
  const { rssi } = gateway;
  const snr = gateway.snr ?? gateway.loRaSNR;
  msg.payload = { uplink, roomId, timestamp, readings, anomalies, alerts, rssi, snr, room: null };
  return msg;
});
