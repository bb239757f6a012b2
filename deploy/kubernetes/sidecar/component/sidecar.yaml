apiVersion: apps/v1
kind: Deployment
metadata:
  name: any # the target in kustomization.yaml decides
spec:
  template:
    metadata:
      labels:
        a2a-gateway/scrape: "true"
    spec:
      initContainers:
        - name: a2a-gateway
          image: a2a-gateway
          restartPolicy: Always # a native sidecar: ready before the application starts, stopped after it ends
          args: [serve]
          env:
            - {name: A2A_GATEWAY_CONFIG, value: /etc/a2a-gateway/gateway.yaml}
            - {name: A2A_GATEWAY_LISTEN, value: "127.0.0.1:8080"}
            # Probes and Prometheus come to the pod's address. This port relays no calls.
            - {name: A2A_GATEWAY_METRICS_LISTEN, value: "0.0.0.0:8081"}
          ports:
            - {name: a2a-metrics, containerPort: 8081}
          # No readiness probe: the gateway must not take the application out of its Service.
          startupProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: a2a-gateway-config, mountPath: /etc/a2a-gateway, readOnly: true}
      volumes:
        - name: a2a-gateway-config
          configMap: {name: a2a-gateway-sidecar}
