# From the project's root: docker build -f deploy/Dockerfile -t a2a-gateway .
FROM docker.io/library/python:3.13-slim AS build
# The image always has gRPC. --build-arg EXTRAS=otel adds trace export.
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
RUN python3 -m venv /opt/a2a-gateway \
 && /opt/a2a-gateway/bin/pip install --no-cache-dir --constraint constraints.txt ".[grpc${EXTRAS:+,$EXTRAS}]" \
 && /opt/a2a-gateway/bin/pip uninstall --yes pip

FROM docker.io/library/python:3.13-slim
COPY --from=build /opt/a2a-gateway /opt/a2a-gateway
# A published port cannot reach loopback. Without `callers` or --allow-anonymous, `serve` then exits and says so.
ENV PATH=/opt/a2a-gateway/bin:$PATH \
    A2A_GATEWAY_LISTEN=0.0.0.0:8080
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
EXPOSE 8080
# http.client, because the image has no curl and urllib would ask HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["python3", "-c", \
    "import http.client, os; \
     gateway = http.client.HTTPConnection('127.0.0.1', os.environ['A2A_GATEWAY_LISTEN'].rpartition(':')[2]); \
     gateway.request('GET', '/healthz'); \
     raise SystemExit(gateway.getresponse().status != 200)"]
ENTRYPOINT ["a2a-gateway"]
CMD ["serve"]
