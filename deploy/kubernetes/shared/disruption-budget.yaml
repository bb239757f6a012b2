apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: a2a-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: a2a-gateway}
