# Admit images that Notation has signed under your certificate authority.
#
# Replace registry.example.com and the subject, and save the authority's certificate as keys/ca.crt.
# Add `timestampRoots` if signatures must outlive the certificate that made them.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: notation-signed
spec:
  signers:
    release:
      notation:
        roots: keys/ca.crt
        subject: "C=US, ST=WA, O=Example"
    gate: {key: keys/gate.pub}
  approvers: [gate]
  rules:
    - name: notation-signed
      images: ["registry.example.com/**"]
      signedBy: [release]
