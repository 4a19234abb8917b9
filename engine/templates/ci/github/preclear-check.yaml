# The check to require. Keep it alone in this file and give it no `if`: a skipped job counts as passed.
name: Preclear check

# This trigger runs the file as the default branch has it, even after `[skip ci]`. Add no step that runs
# the pull request's files.
on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    # A result belongs to a commit, so one that was won against another branch would count here too.
    branches: ["__BRANCH__"]
    types: [opened, synchronize, reopened, edited] # edited: its base may have changed
  merge_group:

permissions:
  contents: read

jobs:
  preclear-check:
    runs-on: ubuntu-latest
    steps:
      - uses: __REPOSITORY__@__COMMIT__ # v__VERSION__
        with:
          command: check
