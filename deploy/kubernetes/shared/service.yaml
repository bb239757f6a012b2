apiVersion: v1
kind: Service
metadata:
  name: a2a-gateway
spec:
  ports: # not the metrics port, which asks for no key
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    - {name: push, port: 8082, targetPort: push, appProtocol: http}
