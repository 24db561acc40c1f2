name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # All that needs only this repository, containers included. `.ci/run` adds the few tests of
  # other people's data, which is not ours to publish.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: sudo .ci/install target/ci-tools && sudo chown -R "$USER" target
      - uses: mamba-org/setup-micromamba@v2
      # Some tests run it as another user, in a user namespace.
      - run: |
          sudo "$(command -v micromamba)" create -q -y -p /opt/probegate-ci/apptainer -c conda-forge apptainer=1.4.5
          echo /opt/probegate-ci/apptainer/bin >>"$GITHUB_PATH"
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo clippy --locked --no-default-features -- -D warnings
      - run: pipx run ruff==0.17.8 check --no-fix . scripts/mutants
      - run: pipx run mypy==2.5.0 --strict --ignore-missing-imports probes benches scripts/mutants
      # As root, since some tests make device nodes and start Slurm.
      - run: >-
          sudo -E env "PATH=$PWD/target/ci-tools/python/bin:$PATH"
          cargo test --locked -- --include-ignored --skip third_party_
      - run: sudo chown -R "$USER" target ~/.cargo
      - run: PATH=$PWD/target/ci-tools/python/bin:$PATH scripts/check-install --debug

  oldest-rust:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          cargo "+$version" check --locked

  licences:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check licenses
