# Needs the Secret a2a-gateway-keys, with an entry for each caller in gateway.yaml, and push-relay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, autoscaler.yaml, disruption-budget.yaml]
labels:
  - pairs: {app.kubernetes.io/name: a2a-gateway}
    includeSelectors: true
configMapGenerator:
  - name: a2a-gateway # gets a hash of its content, so a change rolls the pods
    files: [gateway.yaml]
images:
  - name: a2a-gateway
    newName: a2a-gateway # where you pushed the image
    newTag: dev
