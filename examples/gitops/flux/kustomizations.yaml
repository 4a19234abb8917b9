# Two Kustomizations, because Flux dry-runs a whole set before it applies any of it: in one set,
# the old policy would refuse a new image and so hold back the policy that approves it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: image-policy
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./cluster/policy
  interval: 10m
  prune: true # a leftover policy keeps refusing
  # The controller manager reports a generation some seconds after the API server has put it in force.
  wait: true
  healthCheckExprs:
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      current: has(status.observedGeneration) && status.observedGeneration == metadata.generation
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  # With the same source, Flux waits until the policy of this very commit is ready.
  dependsOn: [{name: image-policy}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps/prod
  interval: 10m
  retryInterval: 15s # for an API server that is slower than that
  prune: true
