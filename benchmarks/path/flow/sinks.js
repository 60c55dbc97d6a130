// "On Start" code of the sinks node. Alerts leave at once; the rest is written in batches.
const { stringify } = JSON;
const { values: listValues } = Object;
const NativeBuffer = Buffer;
const { amqplib, Redis, http, crypto } = global.get("modules");
const { settings } = global.get("job");
const BATCH_SIZE = 1000;
const LINGER_MS = 250;

const redis = new Redis(settings.redis_url);
const channel = await (await amqplib.connect(settings.rabbitmq_url, { noDelay: true }))
  .createConfirmChannel();
const agent = new http.Agent({ keepAlive: true });
const influxUrl = `${settings.influxdb_url}/api/v2/write?precision=ms&org=benchmark&bucket=${settings.influxdb_bucket}`;
const bulkUrl = `${settings.elasticsearch_url}/${settings.elasticsearch_index}/_bulk`;
let batch = null;

function postText(url, body, headers) {
  const request = http.request(url, { method: "POST", agent, headers }, (response) => {
    if (response.resume().statusCode >= 300) node.error(`${url}: ${response.statusCode}`);
  });
  request.on("error", (error) => node.error(error)).end(body);
}

function publishJson(exchange, routingKey, body, messageId) {
  const options = { persistent: true, contentType: "application/json", messageId };
  channel.publish(exchange, routingKey, NativeBuffer.from(stringify(body)), options);
}

function flushBatch() {
  const { lines, documents, rooms, messages, timer } = batch;
  batch = null;
  clearTimeout(timer);
  postText(influxUrl, lines, { Authorization: `Token ${settings.influxdb_token}` });
  if (documents) postText(bulkUrl, documents, { "Content-Type": "application/x-ndjson" });
  const transaction = redis.multi();
  for (const [roomId, latest] of rooms) {
    const key = settings.redis_context_prefix + roomId;
    transaction.hset(key, listValues(latest).flatMap((item) => [item.metric, stringify(item)]));
    transaction.expire(key, 3900);
  }
  transaction.exec();
  for (const message of messages) {
    const messageId = `${message.device.devEui}:${message.measuredAt}`;
    publishJson(settings.rabbitmq_sensor_exchange, "sensor.processed.rule", message, messageId);
  }
}

context.set("process", ({ payload }) => {
  const { uplink, roomId, timestamp, readings, anomalies, alerts, room } = payload;
  const { devEui, deviceName, applicationId } = uplink;
  const measuredAt = timestamp / 1000;
  for (const alert of alerts) {
    const kind = alert.alertType === "VENTILATION_RECOMMEND" ? "digest" : "urgent";
    const eventId = crypto.randomUUID();
    const event = { ...alert, roomId, deviceEui: devEui, detectedAt: measuredAt, eventId };
    publishJson(settings.rabbitmq_alert_exchange, `alert.${kind}.${alert.alertType}`, event, eventId);
  }

  batch ??= {
    lines: "",
    documents: "",
    rooms: new Map(),
    messages: [],
    timer: setTimeout(flushBatch, LINGER_MS),
  };
  const prefix = `sensor_telemetry,application_id=${applicationId},dev_eui=${devEui},device_name=${deviceName},metric=`;
  const formatLine = (metric, value) => `${prefix}${metric},room_id=${roomId} value=${value} ${timestamp}\n`;
  batch.lines += formatLine("rssi", payload.rssi) + formatLine("snr", payload.snr);
  for (const { metric, value } of readings) batch.lines += formatLine(metric, value);
  for (const { metric, value } of anomalies) {
    const status = "OUT_OF_RANGE";
    batch.lines += `sensor_anomaly,dev_eui=${devEui},metric=${metric},room_id=${roomId},status=${status} value=${value} ${timestamp}\n`;
    const detectedAt = new Date(timestamp).toISOString();
    batch.documents += `${stringify({ index: { _id: `${devEui}:${metric}:${timestamp}` } })}\n`;
    batch.documents += `${stringify({ measurement: metric, value, devEui, roomId, status, detectedAt })}\n`;
  }
  batch.rooms.set(roomId, room);
  const messageCount = batch.messages.push({
    roomId,
    updatedAt: measuredAt,
    metrics: listValues(room),
    device: { devEui, roomId, deviceName, applicationId },
    sensorDataList: readings.map(({ metric, value }) => ({
      category: metric.startsWith("battery") ? "DEVICE_HEALTH" : "ENVIRONMENT",
      measurement: metric,
      value,
    })),
    measuredAt,
  });
  if (messageCount >= BATCH_SIZE) flushBatch();
  return null;
});
node.log("Sinks connected");
