# Save as .github/workflows/preclear.yaml, in a repository that `preclear init --source` has set up.
# Pin the actions by commit, and log in first to any private registry.
name: Preclear

on:
  pull_request:
  merge_group:
  pull_request_target:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

env:
  PRECLEAR_GIT: https://git.example.com/your/preclear.git
  PRECLEAR_REV: replace-with-a-commit

defaults:
  run:
    shell: bash

# Each job installs before it checks out, because cargo obeys files in the current folder.
jobs:
  # Require this one. It judges the result of the merge, and gets no secret.
  check:
    if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
    runs-on: ubuntu-latest
    steps:
      - name: Install
        run: cargo install --locked --git "$PRECLEAR_GIT" --rev "$PRECLEAR_REV" preclear
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - name: Check
        run: preclear sync --check --base origin/main
      - name: Summarise for the reviewer
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" origin/main
          preclear diff "$RUNNER_TEMP/base/preclear.yaml" preclear.yaml --format markdown >> "$GITHUB_STEP_SUMMARY"

  # Adds the approvals and pins to a pull request, such as a bump bot's. `pull_request_target` runs
  # this file as main has it, and the pull request is only read. Add no step that runs its files.
  # Limit the environment to main, so that no other branch's workflow can have the key.
  sync:
    if: github.event_name == 'pull_request_target' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    environment: sign-off
    steps:
      - name: Install
        run: cargo install --locked --git "$PRECLEAR_GIT" --rev "$PRECLEAR_REV" preclear
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      # A branch that lacks one of main's revocations would fail.
      - name: Catch up with main's policy
        run: |
          git config user.name CI
          git config user.email ci@example.com
          git diff --quiet HEAD...origin/main -- preclear.yaml || git merge --no-edit origin/main
      # With --base, nothing new is signed for a change that loosens main's policy or keys.
      - name: Sync
        env:
          SIGN_OFF_KEY: ${{ secrets.SIGN_OFF_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
        run: preclear sync --base origin/main --signing-key env://SIGN_OFF_KEY --format markdown >> "$GITHUB_STEP_SUMMARY"
      # PUSH_URL is this repository's address with an app's token. GITHUB_TOKEN's pushes start no check.
      - name: Push
        env:
          BRANCH: ${{ github.head_ref }}
          PUSH_URL: ${{ secrets.PUSH_URL }}
        run: |
          git add --all
          git diff --cached --quiet || git commit -m "Approve and pin"
          git push "$PUSH_URL" "HEAD:refs/heads/$BRANCH"

  verify:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - name: Install
        run: cargo install --locked --git "$PRECLEAR_GIT" --rev "$PRECLEAR_REV" preclear
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Verify
        run: preclear verify
