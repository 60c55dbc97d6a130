global:
  scrape_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: sitewatch
    authorization:
      credentials_file: /secrets/api
    static_configs:
      - targets: ["worker:6066"]
