apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: production
spec:
  help: "Ask in #platform."
  approvals: approvals/production/
  retention: {keep: 3}
  namespaces:
    selector: {matchLabels: {env: prod}}
  signers:
    release: {key: release.pub}
    web-team: {key: web.pub}
    data-team: {key: data.pub}
  approvers:
    - {signer: web-team, images: ["ghcr.io/acme/**"]}
    - {signer: data-team, images: [redis]}
  rules:
    - name: ours
      images: ["ghcr.io/acme/**"]
      signedBy: [release]
    - name: databases
      images: [redis]
---
apiVersion: preclear.dev/v1
kind: Target
metadata:
  name: prod
spec:
  sources: [apps]
  output: out
