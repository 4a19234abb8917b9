# An approval, written by Preclear. Any edit breaks its sign-off.
version: 1
policy: charts
repository: ghcr.io/acme/web
digest: sha256:431a7a31085474c6b5d527288ad15e85ff6dc0074568f4552bc8d33310657d18
tags:
- v1
children: []
evidence:
- signer: release
  signed: image
verified: "2026-12-30T23:37:34.032Z"
requirements: sha256:68a83978c63b0d65beed7ed943aafd637772f94e22c5ac17c0575346139e84cd
approver: gate
grounds:
- signer: release
  checked: image
  fingerprint: sha256:25e4118081e981ff9b91445c652cbd39fb88228e6c7384220c6554e1a35745d2
  principal: sha256:e37aeedbbaeb5942774d4af831e561fcd7664c2c8fac5ecbd3dfe1c8283120a8
  conditions: sha256:b7e747ae26d22868e73433ec1a4b731eb66f5fc29ad6ce622a581578935587f8
