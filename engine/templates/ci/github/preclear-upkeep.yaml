# Saves the cache that pull requests read, and verifies every approval again each night.
name: Preclear upkeep

on:
  push:
    branches: ["__BRANCH__"]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  preclear-upkeep:
    runs-on: ubuntu-latest
    steps:
      - uses: __REPOSITORY__@__COMMIT__ # v__VERSION__
        with:
          command: ${{ github.event_name == 'push' && 'cache' || 'verify' }}
