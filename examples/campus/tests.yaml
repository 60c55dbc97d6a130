site: site.yaml
start: 2027-01-06T09:00:00   # a Wednesday, in the site's time zone

tests:
  - name: stale air is reported after 10 minutes, by each room's own limit
    series:
      - {sensor: Classroom 1 occupancy, values: {occupancy: 1}}
      - {sensor: Classroom 1 air, values: {co2: 800 1200x4 600x2}}
      - {sensor: Classroom 2 occupancy, values: {occupancy: 1}}
      - {sensor: Classroom 2 air, values: {co2: 800 1200x4 600x2}}
    alarms:
      - {at: 15m, rule: stale-air, room: 1}
      - {at: 30m, rule: stale-air, room: 1, state: cleared}

  - name: stale air is not reported on a holiday
    start: 2027-02-10T09:00:00
    series:
      - {sensor: Classroom 1 occupancy, values: {occupancy: 1}}
      - {sensor: Classroom 1 air, values: {co2: 1200x6}}
    alarms: []

  - name: a dip does not hide a warm freezer, and the manager hears of it
    series:
      - {sensor: Lab 1 freezer, values: {temperature: -13x3 -16 -13x6}}
      - {sensor: Lab 1 air, values: {temperature: 21x10}}
    alarms:
      - {at: 25m, rule: freezer, sensor: Lab 1 freezer, severity: critical}
    notifications:
      - {at: 25m, receiver: facilities, contains: Lab 1 freezer}
      - {at: 40m, receiver: manager, reason: escalation}

  - name: a warm office is told of cool outdoor air
    interval: 10m
    series:
      - {sensor: Weather station, values: {temperature: 24x2 18x5}}
      - {sensor: Office 1 air, offset: 1m, values: {temperature: 27x7}}
    alarms:
      - {at: 51m, rule: free-cooling}

  - name: a leak is critical at once
    series:
      - {sensor: Server room 1 leak, values: {leak: 0 1}}
    alarms:
      - {at: 5m, rule: leak, severity: critical}

  - name: a door that stays open is reported at closing time
    start: 2027-01-06T18:00:00
    until: 2h
    series:
      - {sensor: Entrance 1 door, values: {door: 1}}
    alarms:
      - {at: 1h, rule: door-after-hours}
