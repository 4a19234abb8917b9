apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: test
spec:
  signers: {gate: {key: gate.pub}}
  approvers: [gate]
  rules: [{name: ours, images: ['r.test/**']}]
  exceptions:
    - {images: [redis], until: 2099-01-01, reason: Kept from before.}
  revoked:
    - digest: sha256:6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b
      reason: CVE-1
