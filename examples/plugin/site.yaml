rooms:
  - {id: 1, name: Cold room, sensors: [a1b2c3d4e5f60001, a1b2c3d4e5f60002]}
flows:
  - flowName: Uneven cooling
    isActive: true
    rooms: [1]
    nodes:
      - {nodeId: 1, nodeName: Start, nodeType: START, nodeConfig: {}}
      - nodeId: 2
        nodeName: Spread over 5
        nodeType: SPREAD
        nodeConfig: {measurementType: TEMPERATURE, unit: °C, operator: GT, threshold: 5}
      - nodeId: 3
        nodeName: Alert
        nodeType: ALERT
        nodeConfig: {alertTitle: Check the fans, alertType: COMFORT_LIMIT_EXCEEDED, dedupWindowSec: 3600}
    connections:
      - {sourceNodeId: 1, targetNodeId: 2}
      - {sourceNodeId: 2, targetNodeId: 3}
