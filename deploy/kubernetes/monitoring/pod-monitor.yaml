apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: a2a-gateway
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      a2a-gateway/scrape: "true"
  podMetricsEndpoints:
    - port: a2a-metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: a2a-gateway} # the alerts and the dashboard look for it
