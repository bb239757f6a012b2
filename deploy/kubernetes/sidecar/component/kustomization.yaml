# Adds the gateway to every Deployment, StatefulSet, DaemonSet and Job labelled a2a-gateway/sidecar=true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: a2a-gateway-sidecar
    files: [gateway.yaml]
patches:
  - path: sidecar.yaml
    target:
      kind: Deployment|StatefulSet|DaemonSet|Job
      labelSelector: a2a-gateway/sidecar=true
