# An agent to try the sidecar on.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: echo
spec:
  selector:
    matchLabels: {app: echo}
  template:
    metadata:
      labels: {app: echo}
    spec:
      containers:
        - name: echo
          image: a2a-gateway
          command: [python3, -m, gateway.server.demo, "0.0.0.0:9000"]
          readinessProbe:
            tcpSocket: {port: 9000}
---
apiVersion: v1
kind: Service
metadata:
  name: echo
spec:
  selector: {app: echo}
  ports:
    - port: 9000
