# Approves what is new in the `registry` and `cluster` sources, pushes that, and applies it.
name: Preclear live

on:
  schedule:
    - cron: "*/10 * * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: preclear-live

jobs:
  preclear-live:
    runs-on: ubuntu-latest
    timeout-minutes: 60 # later runs wait for this one
    environment: preclear
    steps:
      - uses: __REPOSITORY__@__COMMIT__ # v__VERSION__
        with:
          command: live
          gitops: false # true if Flux or Argo CD applies the policy
          signing-key: ${{ secrets.PRECLEAR_SIGNING_KEY }}
          signing-key-password: ${{ secrets.COSIGN_PASSWORD }}
          push-token: ${{ secrets.PRECLEAR_PUSH_TOKEN }}
          kubeconfig: ${{ secrets.PRECLEAR_KUBECONFIG }}
