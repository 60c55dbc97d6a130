# Example alerts on sitewatch itself. docs/operations.md says what to do about each.
groups:
  - name: sitewatch
    rules:
      - alert: SitewatchWorkerDown
        expr: up{job="sitewatch"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SitewatchComponentDown
        expr: sitewatch_component_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} is down. `sitewatch doctor` says why."

      - alert: SitewatchAlertsAreLate
        expr: sum by (group) (sitewatch_lag_records{group="sink-rabbitmq-alerts"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Alerts are waiting in Kafka for RabbitMQ.

      - alert: SitewatchFallingBehind
        expr: sum by (group) (sitewatch_lag_records) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has {{ $value }} records to catch up on."

      - alert: SitewatchDataExpired
        expr: sitewatch_expired_records_total > 0
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted {{ $value }} records before {{ $labels.group }} read them."

      # A counter appears with its first event, which increase() alone would not see.
      - alert: SitewatchFlowFailing
        expr: >-
          increase(sitewatch_flow_failures_total[15m]) > 0
          or sitewatch_flow_failures_total unless sitewatch_flow_failures_total offset 15m
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} fails. See `sitewatch tail errors`."

      - alert: SitewatchRecordsRefused
        expr: >-
          increase(sitewatch_discards_total{reason="refused"}[15m]) > 0
          or sitewatch_discards_total{reason="refused"} unless sitewatch_discards_total offset 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} refuses records. See `sitewatch tail errors`."
