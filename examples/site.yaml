# One room with an air sensor and a door sensor. Try it:
#   sitewatch replay examples/morning.jsonl --config examples/site.yaml
timezone: Asia/Seoul

brokers:
  - buildingId: 1
    brokerUrl: tcp://localhost:1883
    # username: sitewatch
    # password: ${MQTT_PASSWORD}
    topic: ["application/#", "aegis/+/+"]

rooms:
  - {id: 12, name: Lab, buildingId: 1, sensors: [a1b2c3d4e5f60001, a1b2c3d4e5f60002]}

flows:
  - id: stale-air
    rooms: [12]
    flowName: Stale air
    nodes:
      - {nodeId: start, nodeName: Start, nodeType: START, nodeConfig: {}}
      - nodeId: co2
        nodeName: CO2 is high
        nodeType: AVERAGE
        nodeConfig: {measurementType: CO2, operator: GT, average: 1000, unit: ppm, windowSec: 900}
      - nodeId: tell
        nodeName: Ask for air
        nodeType: ALERT
        nodeConfig:
          alertTitle: Open a window
          alertType: VENTILATION_RECOMMEND
          dedupWindowSec: 3600
    connections:
      - {sourceNodeId: start, targetNodeId: co2}
      - {sourceNodeId: co2, targetNodeId: tell}

  - id: door-left-open
    rooms: [12]
    flowName: Door left open
    schedules: [{dayOfWeek: MONDAY, startTime: "09:00:00", endTime: "18:00:00"}]
    nodes:
      - {nodeId: start, nodeName: Start, nodeType: START, nodeConfig: {}}
      - nodeId: open
        nodeName: Open for 10 minutes
        nodeType: DURATION
        nodeConfig: {measurementType: DOOR, operator: EQ, threshold: 1, unit: open, durationSec: 600}
      - nodeId: tell
        nodeName: Ask to close it
        nodeType: ALERT
        nodeConfig:
          alertTitle: Close the door
          alertType: COMFORT_LIMIT_EXCEEDED
          dedupWindowSec: 1800
    connections:
      - {sourceNodeId: start, targetNodeId: open}
      - {sourceNodeId: open, targetNodeId: tell}
