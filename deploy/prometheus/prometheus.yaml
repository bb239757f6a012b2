global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: a2a-gateway # the alerts and the dashboard look for this name
    static_configs:
      - targets: ["gateway:8081"] # the gateway's --metrics-listen
