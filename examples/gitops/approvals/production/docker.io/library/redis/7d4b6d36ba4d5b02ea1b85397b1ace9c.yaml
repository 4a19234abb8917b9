# An approval, written by Preclear. Any edit breaks its sign-off.
version: 1
policy: production
repository: docker.io/library/redis
digest: sha256:4e4433ef3620b462332534e28a74a3b9ecdae03ec5f007ffaf5a97b0b2244c20
tags:
- "7"
children: []
verified: "2026-12-30T23:37:32.23Z"
requirements: sha256:9ca2112f9e5f6d0f3fb37398a26e27ff161d8c9020d794112ee3480d08e9d18e
approver: data-team
grounds:
- checked: existence
  conditions: sha256:22669e38dc308a78af3e6d6bcdd16eb37e95a507b581b2b9a4044345497485b3
