apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: a2a-gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a2a-gateway}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    scaleDown: # removing a replica ends its open streams, so do it slowly
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
