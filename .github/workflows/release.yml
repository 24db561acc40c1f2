name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - name: The action finds a release by the version in Cargo.toml
        run: grep -xF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: pipx install maturin==1.17.3
      - run: sudo apt-get update && sudo apt-get install -y musl-tools
      - run: rustup target add x86_64-unknown-linux-musl
      - run: scripts/build-release "$RUNNER_TEMP/dist"
        env:
          TARGET: x86_64-unknown-linux-musl
      - name: Try it on an old distribution
        run: |
          docker run --rm -v "$RUNNER_TEMP/dist:/dist:ro" -w /root centos:7 sh -ec '
            tar -xzf /dist/*.tar.gz && ./probegate init suite && cd suite && ../probegate run --recorded'
      - name: Try the wheel
        run: |
          cd "$RUNNER_TEMP" && python3 -m venv venv && venv/bin/pip install --no-index dist/*.whl
          venv/bin/probegate init suite && cd suite && ../venv/bin/probegate run --recorded
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes "$RUNNER_TEMP"/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
