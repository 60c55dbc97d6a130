# A campus of 200 rooms: ten rules and one sheet. Run its tests with `sitewatch test tests.yaml`.
timezone: Asia/Seoul
holidays: {country: KR, dates: [2027-02-10]}
sheet: rooms.csv
brokers: [{brokerUrl: "tcp://localhost:1883"}]

rules:
  - id: stale-air
    title: Open a window
    roomTags: [classroom]
    when: ["occupancy == 1", "co2 > co2_limit"]
    for: 10m
    parameters: {co2_limit: 1000}
    severity: info
    schedules: &working-hours
      - {dayOfWeek: WEEKDAYS, startTime: "08:00", endTime: "18:00"}

  - {id: very-stale-air, title: CO2 is very high, when: "co2 > 2500", for: 5m, clearAt: 2000}

  - {id: cold, title: The room is cold, roomTags: [classroom, office],
     when: "temperature < 17", for: 30m, schedules: *working-hours}

  - {id: free-cooling, title: Outdoor air would cool the room, roomTags: [classroom, office],
     when: ["temperature > 26", "temperature > outdoor_temperature + 5"], for: 30m,
     severity: info, schedules: *working-hours}

  - {id: server-heat, title: The server room is hot, roomTags: [server room],
     when: "temperature > 30", for: 5m, clearAt: 28, severity: critical}

  - {id: freezer, title: Freezer is warm, sensorTags: [freezer], severity: critical,
     when: "temperature > -15", for: 20m, within: 1h, clearAt: -17}

  - {id: leak, title: Water leak, when: "leak == 1"}

  - {id: damp, title: Condensation risk, sensorTags: [air],
     when: "temperature - dew_point < 3", for: 30m, cooldown: 6h}

  - id: door-after-hours
    title: A door is open after hours
    roomTags: [entrance]
    when: door == 1
    for: 10m
    schedules:
      - {dayOfWeek: WEEKDAYS, startTime: "00:00", endTime: "07:00"}
      - {dayOfWeek: WEEKDAYS, startTime: "19:00", endTime: "24:00"}
      - {dayOfWeek: WEEKEND, startTime: "00:00", endTime: "24:00"}
      - {dayOfWeek: HOLIDAY, startTime: "00:00", endTime: "24:00"}

  - {id: battery, title: Replace the battery, when: "battery < 15", severity: info, cooldown: 7d}

notifications:
  receivers:
    facilities: {url: "${FACILITIES_URL}"}
    manager: {url: "${MANAGER_URL}"}
  routes:
    - match: {severity: [critical]}
      receivers: [facilities]
      escalate: [{after: 15m, receivers: [manager]}]
    - {match: {severity: [info]}, receivers: [facilities], digestAt: "08:00"}
    - {receivers: [facilities]}
