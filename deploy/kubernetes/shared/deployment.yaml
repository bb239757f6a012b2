apiVersion: apps/v1
kind: Deployment
metadata:
  name: a2a-gateway
spec: # no `replicas`: the autoscaler owns it
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels:
        a2a-gateway/scrape: "true"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35 # preStop, then 25 s to drain, then 5 s to spare
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: a2a-gateway}
      containers:
        - name: a2a-gateway
          image: a2a-gateway
          args: [serve, --config, /etc/a2a-gateway/gateway.yaml, --metrics-listen, "0.0.0.0:8081"]
          env:
            - name: POD_NAMESPACE # for the relay's URL in gateway.yaml
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 50051}
            - {name: push, containerPort: 8082}
            - {name: a2a-metrics, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: a2a-metrics}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the listener at once, so first let the Service stop sending calls here.
            preStop:
              sleep: {seconds: 5}
          resources:
            # One process uses at most one core: add replicas, not cores.
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/a2a-gateway, readOnly: true}
            - {name: keys, mountPath: /etc/a2a-gateway-keys, readOnly: true}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          configMap: {name: a2a-gateway}
        - name: keys
          secret: {secretName: a2a-gateway-keys}
