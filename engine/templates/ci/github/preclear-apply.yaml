# Puts the policy in force. Deploy your workloads after it. Flux and Argo CD need no such job.
name: Preclear apply

on:
  push:
    branches: ["__BRANCH__"]
  # For a merge that started no workflow, such as one with `[skip ci]`.
  workflow_dispatch:

permissions:
  contents: read

concurrency: preclear-apply

jobs:
  preclear-apply:
    runs-on: ubuntu-latest
    timeout-minutes: 60 # later runs wait for this one
    environment: preclear
    steps:
      - uses: __REPOSITORY__@__COMMIT__ # v__VERSION__
        with:
          command: apply
          kubeconfig: ${{ secrets.PRECLEAR_KUBECONFIG }}
