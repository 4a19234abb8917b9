# Save as .github/workflows/preclear-loop.yaml, in a repository whose Target has a `registry` or a
# `cluster` source. Pin the actions by commit, and log in first to any private registry.
#
# An image's pipeline starts it after signing:
#
#   gh workflow run preclear-loop.yaml --repo your/deploy
name: Preclear loop

on:
  schedule:
    - cron: "*/10 * * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  PRECLEAR_GIT: https://git.example.com/your/preclear.git
  PRECLEAR_REV: replace-with-a-commit
  # "true" if Flux or Argo CD applies the compiled folder.
  GITOPS: "false"

defaults:
  run:
    shell: bash

jobs:
  # Limit the environment to main, so that no other branch's workflow can have the key.
  loop:
    runs-on: ubuntu-latest
    environment: sign-off
    strategy:
      fail-fast: false
      matrix:
        target: [cluster]
    # One at a time for each Target's clusters. A run that waits reads all that came meanwhile.
    concurrency:
      group: preclear-loop-${{ matrix.target }}
      cancel-in-progress: false
    env:
      TARGET: ${{ matrix.target }}
    steps:
      # This takes minutes. A runner that has the program already needs no such step.
      - name: Install
        run: cargo install --locked --git "$PRECLEAR_GIT" --rev "$PRECLEAR_REV" preclear
      - uses: actions/checkout@v5
        with: {ref: main, fetch-depth: 0, persist-credentials: false}
      - name: Connect
        env:
          CLUSTER_CONFIG: ${{ secrets.KUBECONFIG }}
        run: |
          mkdir -p ~/.kube
          (umask 077; printf '%s\n' "$CLUSTER_CONFIG" > ~/.kube/config)
      # PUSH_URL is this repository's address, with a token that may push to main. If main moves
      # meanwhile, the work is done again on top of it.
      - name: Sync and push
        env:
          SIGN_OFF_KEY: ${{ secrets.SIGN_OFF_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
          PUSH_URL: ${{ secrets.PUSH_URL }}
        run: |
          git config user.name CI
          git config user.email ci@example.com
          for attempt in 1 2 3; do
            git fetch "$PUSH_URL" main
            git reset --hard FETCH_HEAD
            env -u PUSH_URL preclear sync --live --target "$TARGET" --signing-key env://SIGN_OFF_KEY
            git add --all
            git diff --cached --quiet || git commit -m "Approve what is new for $TARGET"
            if git push "$PUSH_URL" HEAD:refs/heads/main; then break; fi
            test "$attempt" -lt 3
          done
      - name: Apply
        run: test "$GITOPS" = true || preclear apply --target "$TARGET"
