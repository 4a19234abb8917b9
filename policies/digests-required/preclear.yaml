# Admit any image that is pinned to a digest.
#
# This needs no key. For `preclear pin` to write the digests, it needs the signer below, who
# signs off the digest of each tag. `preclear init --key-only` makes that key if you have none.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: digests-required
spec:
  # signers:
  #   gate: {key: keys/gate.pub}
  # approvers: [gate]
  rules:
    - name: digests-required
      images: ["**"]
      admit: pinned
