name: Qualify with torch-dist-matrix
description: Run your training before and after a pull request, and fail unless the answer is go.

inputs:
  command:
    description: The shell command that starts your job, such as `torchrun --nproc-per-node 2 train.py`.
  from:
    description: The old side. By default, the base of the pull request, or the commit before a push.
  to:
    description: The target. By default, the checked-out project.
  arguments:
    description: Further arguments of `matrix qualify`. They are quoted as in a shell, but nothing is expanded.
  working-directory:
    description: Your project's folder.
    default: .
  name:
    description: Names the artifact, the comment and the cache. Give each use in a repository its own.
    default: qualification
  comment:
    description: "Whether to keep the answer in one comment on the pull request. It needs `pull-requests: write`."
    default: "false"
  cache:
    description: Whether to keep the environments in GitHub's cache. With `false`, the runner's own is used.
    default: "true"
  upload:
    description: Whether to upload the run folder, which holds your job's logs.
    default: "true"
  tool-python:
    description: The Python of the tool, not of your job. A Ray cluster that it joins must have the same.
    default: "3.12"
  token:
    description: Fetches the base commit and posts the comment. Your job is not given it.
    default: ${{ github.token }}

outputs:
  decision:
    description: "`go`, `no-go` or `incomplete`, which includes a run that ended with no answer."
    value: ${{ steps.qualify.outputs.decision }}
  run-folder:
    description: The run folder, for `matrix report`.
    value: ${{ steps.qualify.outputs.run-folder }}

# Expressions stay out of `run`, where the shell would take their text for code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.tool-python }}
        update-environment: false

    - id: install
      name: Install torch-dist-matrix
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/step" install'
      env:
        QUALIFY_PYTHON: ${{ steps.python.outputs.python-path }}

    - id: prepare
      name: Fetch the commits to compare
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/step" prepare'
      env:
        QUALIFY_FROM: ${{ inputs.from }}
        QUALIFY_TO: ${{ inputs.to }}
        QUALIFY_DIRECTORY: ${{ inputs.working-directory }}
        QUALIFY_NAME: ${{ inputs.name }}
        QUALIFY_CACHE: ${{ inputs.cache }}
        QUALIFY_COMMENT: ${{ inputs.comment }}
        QUALIFY_UPLOAD: ${{ inputs.upload }}
        QUALIFY_TOKEN: ${{ inputs.token }}

    - id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.cache-folder }}
        key: ${{ steps.prepare.outputs.cache-prefix }}
        restore-keys: ${{ steps.prepare.outputs.cache-prefix }}

    - id: qualify
      name: Qualify
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/step" qualify'
      env:
        QUALIFY_FROM: ${{ steps.prepare.outputs.from }}
        QUALIFY_TO: ${{ steps.prepare.outputs.to }}
        QUALIFY_COMMAND: ${{ inputs.command }}
        QUALIFY_ARGUMENTS: ${{ inputs.arguments }}
        QUALIFY_DIRECTORY: ${{ inputs.working-directory }}
        QUALIFY_CACHE_FOLDER: ${{ steps.prepare.outputs.cache-folder }}
        QUALIFY_CACHE_PREFIX: ${{ steps.prepare.outputs.cache-prefix }}

    # Saved here, since actions/cache saves nothing after a failure, which a no-go is.
    - id: save
      if: steps.qualify.outputs.cache-key != '' && steps.qualify.outputs.cache-key != steps.restore.outputs.cache-matched-key
      uses: actions/cache/save@v5
      continue-on-error: true
      with:
        path: ${{ steps.prepare.outputs.cache-folder }}
        key: ${{ steps.qualify.outputs.cache-key }}

    - id: upload
      if: inputs.upload == 'true'
      uses: actions/upload-artifact@v6
      continue-on-error: true
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.qualify.outputs.run-folder }}
        overwrite: true

    - id: comment
      name: Comment on the pull request
      if: inputs.comment == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/step" comment'
      env:
        QUALIFY_NAME: ${{ inputs.name }}
        QUALIFY_REPORT: ${{ steps.qualify.outputs.report }}
        QUALIFY_TOKEN: ${{ inputs.token }}

    - id: gate
      name: Fail unless the answer is go
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action/step" gate'
      env:
        QUALIFY_DECISION: ${{ steps.qualify.outputs.decision }}
