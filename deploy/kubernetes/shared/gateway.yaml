internal: ["*.svc", "*.svc.cluster.local"]

grpc_listen: 0.0.0.0:50051

push_relay:
  listen: 0.0.0.0:8082 # serves only /push/
  url: http://a2a-gateway.${POD_NAMESPACE}.svc:8082 # agents outside the cluster need an ingress to this port
  keys: ["file:/etc/a2a-gateway-keys/push-relay"]
  webhooks: ["*.svc", "*.svc.cluster.local"] # narrow this to the hosts of your callers

# Without a store, each replica grants every caller its whole limit.
# rate_limit_store: valkey://valkey:6379

callers:
  planner:
    key: file:/etc/a2a-gateway-keys/planner
    rate_limit: 100/second
