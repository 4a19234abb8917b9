# Puts the policy in force. Deploy your workloads after it. Flux and Argo CD need no such job.
name: Preclear apply

on:
  push:
    branches: ["__BRANCH__"]

permissions:
  contents: read

concurrency: preclear-apply

jobs:
  preclear-apply:
    runs-on: ubuntu-latest
    environment: preclear
    steps:
      - uses: __REPOSITORY__@__COMMIT__ # v__VERSION__
        with:
          command: apply
          kubeconfig: ${{ secrets.PRECLEAR_KUBECONFIG }}
