# For the Prometheus operator. Apply once per cluster: it covers sidecars and shared replicas in every namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pod-monitor.yaml, rules.yaml]
labels:
  - pairs:
      release: kube-prometheus-stack # whatever your Prometheus's podMonitorSelector and ruleSelector ask for
