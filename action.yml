name: Preclear
description: Checks, signs off and applies a repository's container image policy with Preclear

inputs:
  command:
    description: One of check, sync, live, apply, verify, cache and install
    required: true
  policy:
    description: The policy file, or a folder of them, from the top of the repository
    default: preclear.yaml
  target:
    description: The one Target for live and apply. Without it they take all
    default: ""
  arguments:
    description: More flags for the job's Preclear command, apart by white space
    default: ""
  gitops:
    description: Whether Flux or Argo CD applies the policy, so that live only pushes
    default: "false"
  signing-key:
    description: For sync and live, an approver's private key, a KMS URI, or the word keyless
    default: ""
  signing-key-password:
    description: The password of that key
    default: ""
  push-token:
    description: For sync and live, a token that may push. The job's own would start no check
    default: ""
  kubeconfig:
    description: For live and apply, the content of a kubeconfig. Without it they use the runner's
    default: ""
  token:
    description: A token that can read the repository and its submodules
    default: ${{ github.token }}
  checksum:
    description: The SHA-256 of the release's archive, to trust in place of its provenance
    default: ""

runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        PRECLEAR_ACTION_REPOSITORY: ${{ github.action_repository }}
        PRECLEAR_ACTION_REF: ${{ github.action_ref }}
        PRECLEAR_CHECKSUM: ${{ inputs.checksum }}
        PRECLEAR_COMMAND: ${{ inputs.command }}
        PRECLEAR_POLICY: ${{ inputs.policy }}
      run: '"$GITHUB_ACTION_PATH/integrations/ci/github" prepare'

    - if: steps.prepare.outputs.cache == 'restore'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/preclear/cache/preclear
        key: ${{ steps.prepare.outputs.cache-prefix }}${{ github.sha }}
        restore-keys: ${{ steps.prepare.outputs.cache-prefix }}

    - if: inputs.command != 'install'
      shell: bash
      env:
        COSIGN_PASSWORD: ${{ inputs.signing-key-password }}
        PRECLEAR_ARGUMENTS: ${{ inputs.arguments }}
        PRECLEAR_COMMAND: ${{ inputs.command }}
        PRECLEAR_GITOPS: ${{ inputs.gitops }}
        PRECLEAR_KUBECONFIG: ${{ inputs.kubeconfig }}
        PRECLEAR_POLICY: ${{ inputs.policy }}
        PRECLEAR_PUSH_TOKEN: ${{ inputs.push-token }}
        PRECLEAR_READ_TOKEN: ${{ inputs.token }}
        PRECLEAR_SIGNING_KEY: ${{ inputs.signing-key }}
        PRECLEAR_TARGET: ${{ inputs.target }}
      run: '"$GITHUB_ACTION_PATH/integrations/ci/github" run'

    - if: steps.prepare.outputs.cache == 'save'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/preclear/cache/preclear
        key: ${{ steps.prepare.outputs.cache-prefix }}${{ github.sha }}
