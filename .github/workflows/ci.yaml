name: CI

on:
  push:
    branches: [main]
  pull_request:
  # An advisory can appear with no commit.
  schedule:
    - cron: "43 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: 1.95.0

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    container: rust:1.95.0-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: |
          git config --system --add safe.directory '*'
          rustup component add clippy rustfmt
      - run: .ci/run
        env:
          # The public test data is not in this repository.
          PRECLEAR_WITHOUT_DATA: "true"
      - run: .tools/release/bin/cargo-deny --locked check advisories

  # The tests need Linux. Elsewhere the source must compile, and do the main job.
  main-job:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --package preclear
        env:
          AWS_LC_SYS_PREBUILT_NASM: "1"
      - run: scripts/release/main-job target/debug/preclear
