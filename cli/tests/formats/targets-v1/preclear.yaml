# With its records, pins and compiled folder, as `sync` left them. Never edit this folder.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: production
spec:
  approvals: approvals/production/
  retention: {keep: 3}
  signers:
    gate: {key: gate.pub}
    release: {key: release.pub}
  approvers: [gate]
  rules:
    - name: ours
      images: ["r.test/**"]
      signedBy: [release]
  revoked:
    - digest: sha256:bea738bf7f97ece32e2032e12059932841355d7206e2ac20767cf2247f4ae997
      reason: CVE-2026-1
  exceptions:
    - images:
      - r.test/hotfix:v1
      namespaces:
      - shop
      until: "2999-01-01T00:00:00Z"
      reason: Not signed yet.
---
apiVersion: preclear.dev/v1
kind: Target
metadata:
  name: prod
spec:
  policies: [production]
  namespace: shop
  kubernetes: "1.34"
  mutate: true
  serverSide: true
  exclude: ["**/testdata/**"]
  sources:
    - apps/web
    - apps/api
    - {chart: charts/worker, values: [worker.yaml], release: worker}
  output: out
