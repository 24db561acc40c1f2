name: probegate
description: Install and run probegate, report to the job's summary, and upload the run folder even when red.

inputs:
  command:
    description: run, plan or merge.
    default: run
  suite:
    description: The suite file, for run and plan.
    default: probegate.yaml
  shard:
    description: I/N, for run.
    default: ""
  shards:
    description: For plan, how many shards. For merge, the folder that holds their run folders.
    default: ""
  args:
    description: More arguments, one on each line. No shell reads them.
    default: ""
  out:
    description: The run folder.
    default: probegate-out
  artifact:
    description: The name to upload the run folder under. By default it has the job's name and its place in a matrix.
    default: ""
  binary:
    description: A probegate that is already installed. By default a release of this action downloads its own binary, and any other ref is built, which needs Rust.
    default: ""

outputs:
  matrix:
    description: For plan, a matrix whose entries have `shard`, `index`, `arch` and `image`.
    value: ${{ steps.probegate.outputs.matrix }}

runs:
  using: composite
  steps:
    - id: probegate
      shell: bash
      # Inputs travel as variables, so none is ever part of a script's text.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_SHARDS: ${{ inputs.shards }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_BINARY: ${{ inputs.binary }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/github-action"
    - id: summary
      if: ${{ always() && inputs.command != 'plan' }}
      shell: bash
      env:
        INPUT_COMMAND: summary
        INPUT_OUT: ${{ inputs.out }}
        INPUT_ARTIFACT: ${{ inputs.artifact }}
        INPUT_JOB_INDEX: ${{ strategy.job-index }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/github-action"
    - if: ${{ always() && inputs.command != 'plan' }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.summary.outputs.artifact }}
        path: ${{ steps.summary.outputs.upload || inputs.out }}
        if-no-files-found: error
        include-hidden-files: true # a run folder that lacks a file is refused
        # A rerun replaces the upload of its earlier attempt. A first attempt replaces nothing.
        overwrite: ${{ github.run_attempt != '1' }}
