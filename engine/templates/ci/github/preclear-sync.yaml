# Adds approvals and pins to a pull request. Add no step that runs the pull request's files.
name: Preclear sync

on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    branches: ["__BRANCH__"]
    types: [opened, synchronize, reopened, edited] # edited: its base may have changed

permissions:
  contents: read

concurrency: preclear-sync-${{ github.event.number }}

jobs:
  preclear-sync:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 60 # later runs wait for this one
    # Limit this environment to the default branch, so that no other branch can have its secrets.
    environment: preclear
    steps:
      - uses: __REPOSITORY__@__COMMIT__ # v__VERSION__
        with:
          command: sync
          signing-key: ${{ secrets.PRECLEAR_SIGNING_KEY }}
          signing-key-password: ${{ secrets.COSIGN_PASSWORD }}
          push-token: ${{ secrets.PRECLEAR_PUSH_TOKEN }}
