# Stands in for your application.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-app
  labels:
    a2a-gateway/sidecar: "true" # asks for the sidecar
spec:
  selector:
    matchLabels: {app: my-app}
  template:
    metadata:
      labels: {app: my-app}
    spec:
      containers:
        - name: app
          image: a2a-gateway
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
