# Admit to production only the signed digests that staging approved a day ago.
#
# Replace registry.example.com, and save the public key that signs your images as keys/release.pub.
# Here staging is a namespace. If it is a cluster, remove both selectors, and give each cluster a
# Target that names its policy.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: staging
spec:
  namespaces:
    selector:
      matchLabels: {kubernetes.io/metadata.name: staging}
  signers:
    release: {key: keys/release.pub}
    gate: {key: keys/gate.pub}
  approvers: [gate]
  rules:
    - name: signed
      images: ["registry.example.com/**"]
      signedBy: [release]
---
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: production
spec:
  namespaces:
    selector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [staging]}
  signers:
    release: {key: keys/release.pub}
    gate: {key: keys/gate.pub}
  approvers: [gate]
  rules:
    - name: promoted
      images: ["registry.example.com/**"]
      signedBy: [release]
      promotedFrom: {policy: staging, after: 24h}
