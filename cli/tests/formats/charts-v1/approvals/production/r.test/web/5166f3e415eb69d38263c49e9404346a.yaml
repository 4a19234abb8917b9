# An approval, written by Preclear. Any edit breaks its sign-off.
version: 1
policy: production
repository: r.test/web
digest: sha256:f1430dfbb88aa0ea9e045a14518b843ea4f67e84b64fc1468ebf1aa9b33ddf23
tags:
- v1
verified: "2026-12-30T05:25:02.403Z"
requirements: sha256:9ca2112f9e5f6d0f3fb37398a26e27ff161d8c9020d794112ee3480d08e9d18e
approver: gate
grounds:
- checked: existence
  conditions: sha256:22669e38dc308a78af3e6d6bcdd16eb37e95a507b581b2b9a4044345497485b3
