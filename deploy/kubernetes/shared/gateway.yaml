internal: ["*.svc", "*.svc.cluster.local"]

# Without a store, each replica grants every caller its whole limit.
# rate_limit_store: valkey://valkey:6379

callers:
  planner:
    key: file:/etc/a2a-gateway-keys/planner
    rate_limit: 100/second
