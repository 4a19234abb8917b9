# Hooks for pre-commit. They take their paths from `args`, because a change to the policy or an approval
# affects manifests that did not change. They run the `preclear` on PATH.
- id: preclear-sync
  name: Check that approvals, pins and the admission policy are up to date
  entry: preclear sync --check
  language: system
  pass_filenames: false
  always_run: true
- id: preclear-pin
  name: Pin images to their approved digests
  entry: preclear pin --write
  language: system
  pass_filenames: false
  always_run: true
- id: preclear-check
  name: Check that the cluster would admit the manifests
  entry: preclear check
  language: system
  pass_filenames: false
  always_run: true
- id: preclear-compile
  name: Check that the admission policy is up to date
  entry: preclear compile --check
  language: system
  pass_filenames: false
  always_run: true
