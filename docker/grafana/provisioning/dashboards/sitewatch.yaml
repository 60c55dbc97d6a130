apiVersion: 1

providers:
  - name: sitewatch
    folder: sitewatch
    type: file
    options:
      path: /etc/grafana/dashboards
