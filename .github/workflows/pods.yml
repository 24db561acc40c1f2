# The suite's image matrix on runners that have no Docker daemon, such as those of Actions Runner
# Controller. Each shard is a job in its target's own image.
name: GPU pods

on:
  workflow_dispatch:
    inputs:
      suite:
        description: A suite whose targets name images that a registry has
        required: true

permissions:
  contents: read

env:
  PROBEGATE_RUNTIME: host
  SUITE: ${{ inputs.suite }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
      - id: plan
        uses: ./
        with:
          command: plan
          suite: ${{ env.SUITE }}
      # The images have no Rust, so they get this binary. Their glibc must be no older than this job's.
      - uses: actions/upload-artifact@v6
        with:
          name: probegate-binary
          path: ${{ runner.temp }}/probegate/bin/probegate

  shard:
    needs: plan
    runs-on: ${{ matrix.arch }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    # The runner's pod template gives the job its GPUs and its /dev/shm.
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: probegate-binary
          path: /tmp/probegate-binary
      - run: chmod +x /tmp/probegate-binary/probegate
      - uses: ./
        with:
          binary: /tmp/probegate-binary/probegate
          suite: ${{ env.SUITE }}
          shard: ${{ matrix.shard }}
          artifact: probegate-shard-${{ matrix.index }}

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
