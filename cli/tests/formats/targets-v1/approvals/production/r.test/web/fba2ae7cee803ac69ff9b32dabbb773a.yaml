# An approval, written by Preclear. Any edit breaks its sign-off.
version: 1
policy: production
repository: r.test/web
digest: sha256:fe01567ef726b441a93546cc10297310a6ef4c2c102dc475a2f1088aa23eec26
tags:
- v1
evidence:
- signer: release
  signed: image
verified: "2026-12-30T23:04:23.039Z"
requirements: sha256:65132818f2c2f1c61db63b69b5478fc36a21cee02660a4d87e2cec934d0feabd
approver: gate
grounds:
- signer: release
  checked: image
  fingerprint: sha256:82c2f05080818a553814f9370cafa0c44bf3066be703d52374da7b6d4080ec38
  principal: sha256:de21fac1f261eaee1751147325d59bbc7827dd352963883572db729c20c316a7
  conditions: sha256:b7e747ae26d22868e73433ec1a4b731eb66f5fc29ad6ce622a581578935587f8
