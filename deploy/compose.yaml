# A demo agent, the gateway, Prometheus and Grafana: docker compose -f deploy/compose.yaml up --build
# Nothing here asks for a key or a password, so every port is published on loopback only.
name: a2a-gateway

x-our-image: &our-image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  demo:
    <<: *our-image
    entrypoint: [python3, -m, gateway.server.demo, "0.0.0.0:9000"]
    healthcheck:
      disable: true # the image's check is for the gateway

  gateway:
    <<: *our-image
    command: [serve, --allow-anonymous, --metrics-listen, "0.0.0.0:8081", --agent, "demo=http://demo:9000"]
    environment:
      A2A_GATEWAY_GRPC_LISTEN: 0.0.0.0:50051
      A2A_GATEWAY_PUSH_RELAY__URL: http://gateway:8080 # as the agents in this file reach it
      A2A_GATEWAY_PUSH_RELAY__KEYS: ${PUSH_KEY:-this-key-is-public-and-only-for-the-demo}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    stop_grace_period: 30s # calls get 25 s to finish
    depends_on: [demo]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/a2a-gateway.json
    volumes:
      - ./grafana/dashboard.json:/etc/grafana/dashboards/a2a-gateway.json:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/a2a-gateway.yaml:ro
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
