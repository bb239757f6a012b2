groups:
  - name: a2a-gateway
    rules:
      # A counter is born at 1, so increase() alone never sees an agent's first miss. The second term finds
      # series that are new; looking back 5m keeps a failed scrape from making an old one seem so. The third
      # finds a series that came back after a restart with the value it had before.
      - alert: A2AGatewayResolutionMiss
        expr: |
          count by (namespace, agent, reason) (
            increase(a2a_gateway_resolution_misses_total[10m]) > 0
            or (
              max_over_time(a2a_gateway_resolution_misses_total[10m]) > 0
              unless last_over_time(a2a_gateway_resolution_misses_total[5m] offset 10m)
            )
            or (
              a2a_gateway_resolution_misses_total > 0
              and on (job, instance) time() - process_start_time_seconds < 600
            )
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.agent }} could not be resolved: {{ $labels.reason }}"
          description: The gateway's log and /agents/{agent}/resolution say what was tried and what to change.

      - alert: A2AGatewayCallsFailing
        expr: |
          sum by (namespace, agent) (rate(a2a_gateway_requests_total{
            outcome=~"agent_(unreachable|timeout|invalid_response)|stream_interrupted|credentials_.+|internal_error"
          }[5m]))
          / sum by (namespace, agent) (rate(a2a_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.agent }} fail"
          description: The outcome label of a2a_gateway_requests_total holds the reason.

      - alert: A2AGatewayDeliveriesFailing
        expr: |
          sum by (namespace, agent) (rate(a2a_gateway_push_deliveries_total{outcome!~"delivered|skipped"}[15m]))
          / sum by (namespace, agent) (rate(a2a_gateway_push_deliveries_total[15m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of push notifications from {{ $labels.agent }} are lost"
          description: The outcome label of a2a_gateway_push_deliveries_total holds the cause, and the log the details.

      - alert: A2AGatewayOverloaded
        expr: sum by (namespace, instance) (rate(a2a_gateway_requests_total{outcome="overloaded"}[5m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses calls for lack of room"
          description: Look for an agent that hangs, then add replicas or raise the limit that the log names.

      - alert: A2AGatewayDown
        expr: up{job="a2a-gateway"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: Check that it runs, and that Prometheus can reach its metrics_listen.

      - alert: A2AGatewayReloadFailed
        expr: a2a_gateway_config_last_reload_successful == 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration"
          description: It runs on the last good settings and may not start again. The log names the fault.

      - alert: A2AGatewayRateLimitStoreDown
        expr: a2a_gateway_rate_limit_store_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot reach its rate limit store"
          description: Calls go on, and each replica grants every caller its whole limit.
