# A Prometheus that reads a local Pushgateway every second, and evaluates the chart's alerting rules.
---
global:
  scrape_interval: 1s
  evaluation_interval: 1s
rule_files:
  - ../../charts/gpu-conformance/files/alerts.yml
scrape_configs:
  - job_name: pushgateway
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:19091"]
