# One gateway for several callers, in any number of replicas. Every setting is in docs/configuration.md.
# Secrets come from variables here; "file:/run/secrets/name" reads one from a file instead.

listen: 0.0.0.0:8080
metrics_listen: 0.0.0.0:8081 # needs no key: keep this port inside the cluster
public_url: https://gateway.example.com # the address in the cards that callers get
grpc_listen: 0.0.0.0:50051 # needs the extra grpc, which the image has
grpc_public_address: grpc.gateway.example.com:443
rate_limit_store: valkey://valkey.prod.svc:6379 # without it, each replica counts alone

internal: ["*.svc"]
allow: ["*.partner.example"] # no other domain, besides the agents below

push_relay: # translates notifications for webhooks of the other version; agents reach it at public_url
  keys: ["${PUSH_KEY}"] # 32 characters or more, and the same in every replica
  webhooks: ["*.prod.svc"] # private hosts that webhooks may be on

callers: # each sends its key as A2A-Gateway-Key
  planner:
    key: ${PLANNER_KEY}
    agents: [billing, "*.partner.example"]
    rate_limit: 100/second
  support:
    key: ${SUPPORT_KEY}
    agents: [billing]
    rate_limit: 600/minute

agents:
  billing:
    url: http://billing.prod.svc:8080/a2a
    headers:
      X-Api-Key: ${BILLING_KEY}
  orders.partner.example:
    oauth2:
      token_url: https://login.partner.example/token
      client_id: gateway
      client_secret: ${PARTNER_SECRET}
    limits:
      call_timeout_seconds: 60
