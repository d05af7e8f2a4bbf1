name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call: # A release runs it first.

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: python:3.11-bookworm # The tests fetch some programs from Debian.
      # Tests leave the children of killed processes to be reaped, and one mounts a small disk in a namespace.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests of upgrades run the released commits.
          persist-credentials: false
      - name: Let git read a checkout that the runner's user owns
        run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
