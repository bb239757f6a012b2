# A gateway beside one application, which calls http://127.0.0.1:8080/agents/{agent}/.
# Try it: a2a-gateway serve --config config/sidecar.yaml. Every setting is in docs/configuration.md.

listen: 127.0.0.1:8080 # only this host or pod can call, so no keys are needed
metrics_listen: 0.0.0.0:8081 # /metrics, /healthz and /readyz, for Prometheus and probes
# grpc_listen: 127.0.0.1:50051 # for an application that calls over gRPC; needs the extra grpc

# For webhooks of the other version. Agents post to this listener, so it cannot be on loopback.
# push_relay:
#   listen: 0.0.0.0:8082
#   url: http://my-app.prod.svc:8082
#   keys: ["${PUSH_KEY}"]
#   webhooks: [my-app.prod.svc]

# Public agents need no entry. These hosts may be private, and are reached over plain http.
internal: ["*.svc", "*.svc.cluster.local"]

agents:
  billing: # a short name: /agents/billing/
    url: http://billing.prod.svc:8080/a2a
  "*.dev.svc":
    use_card_origin: true # their cards advertise localhost or 0.0.0.0
