# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: the very first miss fires at once, and clears after ten minutes
    interval: 1m
    input_series:
      - series: &misses a2a_gateway_resolution_misses_total{job="a2a-gateway", instance="a", agent="billing", reason="card_not_found"}
        values: _x20 1x30
      - series: &started process_start_time_seconds{job="a2a-gateway", instance="a"}
        values: 0x60
    alert_rule_test:
      - {eval_time: 19m, alertname: A2AGatewayResolutionMiss}
      - eval_time: 20m
        alertname: A2AGatewayResolutionMiss
        exp_alerts: &missed
          - exp_labels: {severity: warning, agent: billing, reason: card_not_found}
            exp_annotations:
              summary: "billing could not be resolved: card_not_found"
              description: The gateway's log and /agents/{agent}/resolution say what was tried and what to change.
      - {eval_time: 29m, alertname: A2AGatewayResolutionMiss, exp_alerts: *missed}
      - {eval_time: 31m, alertname: A2AGatewayResolutionMiss}

  - name: a later miss fires again
    interval: 1m
    input_series:
      - {series: *misses, values: 1x29 2x10}
    alert_rule_test:
      - {eval_time: 29m, alertname: A2AGatewayResolutionMiss}
      - {eval_time: 30m, alertname: A2AGatewayResolutionMiss, exp_alerts: *missed}

  - name: the first miss after a restart fires, though the counter reads as before
    interval: 1m
    input_series:
      - {series: *misses, values: 1x29 stale _ 1x20}
      - {series: *started, values: 0x29 1800x22}
    alert_rule_test:
      - {eval_time: 31m, alertname: A2AGatewayResolutionMiss}
      - {eval_time: 32m, alertname: A2AGatewayResolutionMiss, exp_alerts: *missed}

  - name: failed scrapes do not bring an old miss back
    interval: 1m
    input_series:
      - {series: *misses, values: 1x29 stale _ 1x20}
      - {series: *started, values: 0x29 stale _ 0x20}
    alert_rule_test:
      - {eval_time: 32m, alertname: A2AGatewayResolutionMiss}
      - {eval_time: 41m, alertname: A2AGatewayResolutionMiss}

  - name: failed calls count against an agent, and its own errors do not
    interval: 1m
    input_series:
      - {series: 'a2a_gateway_requests_total{agent="billing", outcome="ok"}', values: 0+90x20}
      - {series: 'a2a_gateway_requests_total{agent="billing", outcome="agent_timeout"}', values: 0+10x20}
      - {series: 'a2a_gateway_requests_total{agent="orders", outcome="agent_error"}', values: 0+96x20}
      - {series: 'a2a_gateway_requests_total{agent="orders", outcome="agent_timeout"}', values: 0+4x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: A2AGatewayCallsFailing}
      - eval_time: 10m
        alertname: A2AGatewayCallsFailing
        exp_alerts:
          - exp_labels: {severity: critical, agent: billing}
            exp_annotations:
              summary: 10% of calls to billing fail
              description: The outcome label of a2a_gateway_requests_total holds the reason.

  - name: calls over gRPC count like any others
    interval: 1m
    input_series:
      - series: a2a_gateway_requests_total{agent="billing", agent_dialect="jsonrpc-1.0", outcome="ok"}
        values: 0+80x20
      - series: a2a_gateway_requests_total{agent="billing", agent_dialect="grpc-1.0", outcome="agent_unreachable"}
        values: 0+20x20
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, agent) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="A2AGatewayCallsFailing", agent="billing"}', value: 1}

  - name: failed deliveries count against an agent, and skipped ones do not
    interval: 1m
    input_series:
      - {series: 'a2a_gateway_push_deliveries_total{agent="billing", outcome="delivered"}', values: 0+90x20}
      - {series: 'a2a_gateway_push_deliveries_total{agent="billing", outcome="webhook_error"}', values: 0+10x20}
      - {series: 'a2a_gateway_push_deliveries_total{agent="orders", outcome="skipped"}', values: 0+96x20}
      - {series: 'a2a_gateway_push_deliveries_total{agent="orders", outcome="webhook_timeout"}', values: 0+4x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: A2AGatewayDeliveriesFailing}
      - eval_time: 10m
        alertname: A2AGatewayDeliveriesFailing
        exp_alerts:
          - exp_labels: {severity: warning, agent: billing}
            exp_annotations:
              summary: 10% of push notifications from billing are lost
              description: The outcome label of a2a_gateway_push_deliveries_total holds the cause, and the log the details.

  - name: each fault of a replica names that replica and no healthy one
    interval: 1m
    input_series:
      - {series: 'a2a_gateway_requests_total{instance="a", outcome="overloaded"}', values: 0+5x20}
      - {series: 'a2a_gateway_requests_total{instance="b", outcome="overloaded"}', values: 5x20}
      - {series: 'up{job="a2a-gateway", instance="a"}', values: 0x20}
      - {series: 'up{job="a2a-gateway", instance="b"}', values: 1x20}
      - {series: 'up{job="something-else", instance="c"}', values: 0x20}
      - {series: 'a2a_gateway_config_last_reload_successful{instance="a"}', values: 0x20}
      - {series: 'a2a_gateway_config_last_reload_successful{instance="b"}', values: 1x20}
      - {series: 'a2a_gateway_rate_limit_store_up{instance="a"}', values: 0x20}
      - {series: 'a2a_gateway_rate_limit_store_up{instance="b"}', values: 1x20}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="A2AGatewayOverloaded", instance="a"}', value: 1}
          - {labels: '{alertname="A2AGatewayDown", instance="a"}', value: 1}
          - {labels: '{alertname="A2AGatewayReloadFailed", instance="a"}', value: 1}
          - {labels: '{alertname="A2AGatewayRateLimitStoreDown", instance="a"}', value: 1}
