# Admit images that cosign has signed with a certificate from your own authority.
#
# Replace registry.example.com and the subject. Save the authority's certificate, with any
# intermediates, as keys/ca.crt.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: company-ca
spec:
  signers:
    release:
      certificate:
        roots: keys/ca.crt
        subject: ci@example.com
    gate: {key: keys/gate.pub}
  approvers: [gate]
  rules:
    - name: company-ca
      images: ["registry.example.com/**"]
      signedBy: [release]
