# An application with the sidecar, and an agent for it to call. For your own, use ./component alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [app.yaml, echo.yaml]
components: [component]
images:
  - name: a2a-gateway
    newName: a2a-gateway # where you pushed the image
    newTag: dev
