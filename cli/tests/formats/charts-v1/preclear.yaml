apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: production
spec:
  approvals: approvals/production/
  signers:
    gate: {key: gate.pub}
  approvers: [gate]
  rules:
    - name: ours
      images: ["r.test/**"]
---
apiVersion: preclear.dev/v1
kind: Target
metadata:
  name: prod
spec:
  sources:
    - {chart: web, values: [prod.yaml]}
  output: out
