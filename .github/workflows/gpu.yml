name: GPU

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: gpu-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # On GitHub's own machine, and red rather than skipped: a skipped job counts as passed.
  # A fork can edit this file, so also require approval for its workflows in the settings.
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - name: Refuse forks
        if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
        run: |
          echo "A fork's code does not run on the GPU runners. A maintainer can push it to a branch here."
          exit 1
      - uses: actions/checkout@v6
      - id: plan
        uses: ./
        with:
          command: plan

  shard:
    needs: plan
    runs-on: [self-hosted, linux, "${{ matrix.arch }}"]
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
        with:
          shard: ${{ matrix.shard }}
          artifact: probegate-shard-${{ matrix.index }}
          args: --retries=1
      - if: always()
        run: '"$RUNNER_TEMP/probegate/bin/probegate" clean'

  # The check to require: it is red if a shard is red or missing, or if none was planned.
  merge:
    needs: [plan, shard]
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - if: needs.plan.result != 'success'
        run: exit 1
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          pattern: probegate-shard-*
          path: ${{ runner.temp }}/shards
      - uses: ./
        with:
          command: merge
          shards: ${{ runner.temp }}/shards
