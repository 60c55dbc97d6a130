# Uses each key of release 0.1.0. A test holds the digest that this release stored for it.
timezone: Asia/Seoul
brokers:
  - {buildingId: 1, serverName: main, brokerUrl: "tcp://localhost:1883", username: sitewatch,
     password: "${MQTT_PASSWORD}", topic: "application/#", enabled: false}
rooms:
  - {id: 12, name: Lab, buildingId: 1, sensors: [A1B2C3D4E5F60001]}
ranges: {CO2: {min: 250, max: 40000}}
sensors: {a1b2c3d4e5f60001: {ranges: {tvoc: {max: 5}}, intervalSec: 600}}
aliases: {carbon_dioxide: co2}
factories: [factory-a]
flows:
  - rooms: 12
    flowName: Stale air
    description: CO2 is high.
    isActive: true
    schedules: [{dayOfWeek: monday, startTime: "9:00", endTime: "18:00:00"}]
    nodes: &nodes
      - {nodeId: 1, nodeName: Start, nodeType: START, nodeConfig: {}}
      - {nodeId: 2, nodeName: High, nodeType: THRESHOLD,
         nodeConfig: {measurementType: CO2, unit: ppm, operator: GT, threshold: 1000}}
      - {nodeId: 3, nodeName: Alert, nodeType: ALERT,
         nodeConfig: {alertTitle: Stale air, alertType: VENTILATION_RECOMMEND, dedupWindowSec: 600}}
    connections: &connections
      - {sourceNodeId: 1, targetNodeId: 2}
      - {sourceNodeId: 2, targetNodeId: 3, branchType: TRUE}
templates:
  - {id: air, flowName: Air, nodes: *nodes, connections: *connections}
