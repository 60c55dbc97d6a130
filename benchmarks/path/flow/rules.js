// "On Start" code of the rules node: the ventilation and comfort flows, with their cooldowns.
const { max } = Math;
const CURRENT_MS = 3_900_000;
const CO2_WINDOW_MS = 600_000;
const VENTILATION_COOLDOWN_MS = 1000;
const COMFORT_COOLDOWN_MS = 3_600_000;
const COMFORT_RULES = [
  { title: "The room is too hot", metric: "temperature", sign: 1, limit: 28, minutes: 15 },
  { title: "The room is too cold", metric: "temperature", sign: -1, limit: 17, minutes: 15 },
  { title: "The room is too damp", metric: "humidity", sign: 1, limit: 70, minutes: 30 },
];
const NativeMap = Map;
const rooms = new NativeMap();

function createRoom() {
  return {
    latest: {},
    co2Window: [],
    co2Sum: 0,
    co2BySensor: new NativeMap(),
    runs: COMFORT_RULES.map(() => new NativeMap()),
    cooldowns: new NativeMap(),
  };
}

function addReading(room, reading) {
  const { metric, value, devEui, timestamp } = reading;
  room.latest[metric] = { metric, value, devEui, updatedAt: timestamp / 1000 };
  if (metric === "co2") {
    room.co2Window.push(reading);
    room.co2Sum += value;
    room.co2BySensor.set(devEui, reading);
  }
  COMFORT_RULES.forEach((rule, index) => {
    if (rule.metric !== metric) return;
    const runs = room.runs[index];
    if (rule.sign * (value - rule.limit) <= 0) runs.delete(devEui);
    else runs.set(devEui, { since: runs.get(devEui)?.since ?? timestamp, timestamp, value });
  });
}

// A second alert needs an expired cooldown, and a newer reading than the first had.
function startCooldown(room, key, now, measuredAt, cooldownMs) {
  const last = room.cooldowns.get(key);
  if (last && (now - last.now < cooldownMs || measuredAt <= last.measuredAt)) return false;
  room.cooldowns.set(key, { now, measuredAt });
  return true;
}

function evaluateVentilation(room, now, alerts) {
  const { co2Window } = room;
  while (co2Window.length && co2Window[0].timestamp < now - CO2_WINDOW_MS) {
    room.co2Sum -= co2Window.shift().value;
  }
  const nodeResults = [];
  const mean = room.co2Sum / co2Window.length;
  if (mean > 1000) nodeResults.push({ nodeType: "AVERAGE", threshold: 1000, value: mean });
  let highest = 0;
  for (const { timestamp, value } of room.co2BySensor.values()) {
    if (now - timestamp <= CURRENT_MS) highest = max(highest, value);
  }
  if (highest > 1500) nodeResults.push({ nodeType: "THRESHOLD", threshold: 1500, value: highest });
  if (!nodeResults.length) return;
  const key = nodeResults.map((result) => result.nodeType).join();
  if (startCooldown(room, key, now, room.latest.co2.updatedAt, VENTILATION_COOLDOWN_MS)) {
    alerts.push({ alertType: "VENTILATION_RECOMMEND", alertTitle: "Open a window", nodeResults });
  }
}

function evaluateComfort(room, now, alerts) {
  COMFORT_RULES.forEach(({ title, limit, minutes }, index) => {
    for (const { since, timestamp, value } of room.runs[index].values()) {
      if (now - timestamp > CURRENT_MS || timestamp - since < minutes * 60_000) continue;
      if (startCooldown(room, title, now, timestamp, COMFORT_COOLDOWN_MS)) {
        const nodeResults = [{ nodeType: "DURATION", threshold: limit, value }];
        alerts.push({ alertType: "COMFORT_LIMIT_EXCEEDED", alertTitle: title, nodeResults });
      }
    }
  });
}

context.set("process", (msg) => {
  const { uplink, roomId, timestamp, readings, alerts } = msg.payload;
  let room = rooms.get(roomId);
  if (!room) rooms.set(roomId, (room = createRoom()));
  for (const { metric, value } of readings) {
    addReading(room, { metric, value, devEui: uplink.devEui, timestamp });
  }
  evaluateVentilation(room, timestamp, alerts);
  evaluateComfort(room, timestamp, alerts);
  msg.payload.room = room.latest;
  return msg;
});
