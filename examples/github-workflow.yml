# Copy this to .github/workflows/qualify.yml. It expects torch-dist-matrix in tools/, for example as a
# submodule. To take it from a repository instead, write `uses: OWNER/torch-dist-matrix@COMMIT`.
name: Qualify

# Never pull_request_target: the job is the pull request's code, and the action is no sandbox.
on:
  pull_request:
    paths: [uv.lock, pyproject.toml, "requirements*.txt"]
  # A pull request can restore only its own cache and those of its base and the default branch.
  push:
    branches: [main]
    paths: [uv.lock, pyproject.toml, "requirements*.txt"]

permissions:
  contents: read
  pull-requests: write # for the comment alone

# An older run must not replace a newer one's comment.
concurrency:
  group: qualify-${{ github.ref }}
  cancel-in-progress: true

jobs:
  qualify:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
          persist-credentials: false # or your job could read the token
      - id: qualify
        uses: ./tools/torch-dist-matrix
        with:
          command: torchrun --nproc-per-node 2 train.py
          arguments: --steps 20
          comment: true
      - if: failure() && steps.qualify.outputs.decision == 'incomplete'
        run: echo "This is no verdict on the change, since evidence is missing."
