apiVersion: 1
providers:
  - name: a2a-gateway
    type: file
    options:
      path: /etc/grafana/dashboards
