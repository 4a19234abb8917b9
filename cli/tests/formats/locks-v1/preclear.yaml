apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: production
spec:
  namespaces:
    selector: {matchLabels: {env: prod}}
  locks: [locks/]
  signers:
    release: {key: keys/release.pub}
    web-team: {key: teams/web/keys/gate.pub}
    data-team: {key: teams/data/keys/gate.pub}
  approvers:
    - {signer: web-team, images: ["ghcr.io/acme/**"]}
    - {signer: data-team, images: [redis]}
  rules:
    - name: ours
      images: ["ghcr.io/acme/**"]
      signedBy: [release]
    - name: databases
      images: [redis]
