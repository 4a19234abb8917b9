# The project that every example in docs/reference/findings.md starts from.
# cli/tests/common/findings.rs says what each kind of step does.
- file: preclear.yaml
  text: |
    apiVersion: preclear.dev/v1
    kind: ImagePolicy
    metadata: {name: production}
    spec:
      mode: enforce
      signers:
        release: {key: keys/release.pub}
        gate: {key: keys/gate.pub}
      approvers: [gate]
      rules:
        - name: ours
          images: ["ghcr.io/acme/**"]
          signedBy: [release]
    ---
    apiVersion: preclear.dev/v1
    kind: Target
    metadata: {name: prod}
    spec:
      output: cluster/policy
      sources:
        - manifests
- file: manifests/web.yaml
  text: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
            - name: web
              image: ghcr.io/acme/web:v1
- run: |
    preclear sync --signing-key keys/gate.key
    git init -b main && git add --all && git commit -m "Release v1"
