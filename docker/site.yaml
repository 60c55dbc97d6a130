# The worker's site file. After a change: docker compose restart worker
timezone: UTC

brokers:
  - buildingId: 1
    serverName: compose
    brokerUrl: tcp://mosquitto:1883
    username: sitewatch
    password: ${MQTT_PASSWORD}
    topic: ["application/#", "v3/+/devices/+/up", "aegis/+/+"]

rooms:
  - {id: 1, name: Lab, buildingId: 1, sensors: [a1b2c3d4e5f60001]}

flows:
  - id: stale-air
    rooms: [1]
    flowName: Stale air
    nodes:
      - {nodeId: start, nodeName: Start, nodeType: START, nodeConfig: {nodeType: START}}
      - nodeId: high
        nodeName: CO2 is high
        nodeType: THRESHOLD
        nodeConfig:
          {nodeType: THRESHOLD, measurementType: CO2, unit: ppm, operator: GT, threshold: 1000}
      - nodeId: alert
        nodeName: Ask for air
        nodeType: ALERT
        nodeConfig:
          nodeType: ALERT
          alertTitle: Open a window
          alertType: VENTILATION_RECOMMEND
          dedupWindowSec: 1800
    connections:
      - {sourceNodeId: start, targetNodeId: high}
      - {sourceNodeId: high, targetNodeId: alert}
