# Builds and tries the packages. For a tag, it attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: write

jobs:
  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # cargo can't install from a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - name: Install the tools
        run: |
          rustup update stable
          sudo apt-get update
          sudo apt-get install --yes rpm python3-venv
      - name: Build and try the packages
        run: sudo env "PATH=$PATH" "HOME=$HOME" tools/release --try
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
      - name: Draft the release
        if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --notes-file CHANGELOG.md target/dist/*
