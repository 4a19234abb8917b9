# The Action and the image's policy trust this file by its name. A dispatch builds, and publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # The container's C library is the oldest that the binary has to work with.
          - {runner: ubuntu-24.04, container: "rust:1.95.0-bookworm"}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95.0-bookworm"}
          - {runner: macos-15}
          - {runner: macos-15-intel}
          - {runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }} # zizmor: ignore[unpinned-images]
    timeout-minutes: 60
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
      RUSTUP_TOOLCHAIN: 1.95.0
      # `preclear init --ci` writes these into a team's pipeline.
      PRECLEAR_BUILD_REPOSITORY: ${{ github.repository }}
      PRECLEAR_BUILD_COMMIT: ${{ github.sha }}
    steps:
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - if: github.event_name == 'push'
        run: scripts/release/version "$GITHUB_REF_NAME"
      - if: matrix.container
        run: apt-get update && apt-get install --yes --no-install-recommends pipx && echo "$HOME/.local/bin" >>"$GITHUB_PATH"
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          pipx install maturin==1.12.6
          pipx install uv==0.12.21
      - run: scripts/release/build dist
      - run: scripts/release/try dist
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    timeout-minutes: 30
    permissions:
      artifact-metadata: write # the record of where the image is
      attestations: write # provenance
      contents: write # the release
      id-token: write # to sign the provenance, and for PyPI
      packages: write # the image
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        id: tools
        with:
          environment-name: release
          create-args: crane=0.21.6 syft=1.44.0 uv=0.12.21
          init-shell: none
      - run: echo "$TOOLS/bin" >>"$GITHUB_PATH"
        env:
          TOOLS: ${{ steps.tools.outputs.environment-path }}

      - name: Push the image, and describe the release
        id: image
        env:
          TOKEN: ${{ github.token }}
        run: |
          name=ghcr.io/${GITHUB_REPOSITORY,,}
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          digest=$(scripts/release/image dist docker.io/library/buildpack-deps:bookworm-scm \
            "$name:${GITHUB_REF_NAME#v}" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY")
          scripts/release/describe dist "$GITHUB_REPOSITORY" "$name@$digest"
          printf 'name=%s\ndigest=%s\n' "$name" "$digest" >>"$GITHUB_OUTPUT"
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ steps.image.outputs.name }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: dist/SHA256SUMS

      # First, so that the job can be run again: PyPI takes the same files twice, but a release is made once.
      - if: vars.PUBLISH_TO_PYPI == 'true'
        run: uv publish --trusted-publishing always dist/*.whl
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: scripts/release/version "$GITHUB_REF_NAME" | gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file - dist/*
