apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: quickstart
spec:
  signers:
    release: {key: keys/release.pub} # signs images
    gate: {key: keys/gate.pub} # signs approvals off
  approvers: [gate]
  rules:
    - name: ours
      images: ["ghcr.io/acme/**"]
      signedBy: [release]
      tags: {deny: [latest]}
    - name: third-party # nobody signs it, so its tag is resolved and approved
      images: [redis]
---
apiVersion: preclear.dev/v1
kind: Target
metadata:
  name: prod
spec:
  sources: [manifests]
  output: cluster/policy
