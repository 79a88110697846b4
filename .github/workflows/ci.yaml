name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # Debian, whose apt has Chromium, NATS and the rest. The tests make namespaces of their own.
    container:
      image: rust:1.95-bookworm
      options: --init --privileged --shm-size 4g
    steps:
      # The upgrade test builds the last release from the history.
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add rustfmt clippy
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
