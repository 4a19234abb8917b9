# Include from .gitlab-ci.yml, in a repository that `preclear init --source` has set up:
#
#   include:
#     - local: ci/preclear.yml
#       inputs: {image: registry.example.com/tools/preclear:1}
spec:
  inputs:
    image:
      description: An image with bash, git and preclear, and with kustomize and helm if your sources need them
    stage:
      default: test
    branches:
      description: What the names of your bump bot's branches start with
      default: renovate/
      regex: ^[\w./-]+$
---
.preclear:
  image: $[[ inputs.image ]]
  stage: $[[ inputs.stage ]]
  variables:
    GIT_DEPTH: "0"

# Turn on merged results pipelines, so that this judges the result of the merge. It gets no secret.
check:
  extends: .preclear
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - git fetch origin "+refs/heads/$CI_DEFAULT_BRANCH:refs/remotes/origin/$CI_DEFAULT_BRANCH"
    - preclear sync --check --base "origin/$CI_DEFAULT_BRANCH"

# Adds the approvals and pins to the bot's branches. A merge request can change its own pipeline, so
# this runs from the default branch, and only reads theirs. Schedule it for every few minutes, with
# the description "sync". Make these protected variables: SIGN_OFF_KEY (of type File),
# COSIGN_PASSWORD, and PUSH_URL (this repository's address, with a token that may write).
sync:
  extends: .preclear
  rules:
    - if: $CI_PIPELINE_SCHEDULE_DESCRIPTION == "sync" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: preclear-sync
  script:
    - git fetch --prune origin "+refs/heads/$[[ inputs.branches ]]*:refs/bumps/$[[ inputs.branches ]]*"
    - |
      git config user.name CI
      git config user.email ci@example.com
      failed=0
      for branch in $(git for-each-ref --format='%(refname:lstrip=2)' refs/bumps/); do
        git checkout --force --detach "refs/bumps/$branch"
        git clean -d --force
        # A branch that lacks one of the default branch's revocations would fail, so it catches up.
        # With --base, nothing new is signed for a change that loosens that branch's policy or keys.
        if { git diff --quiet "HEAD...$CI_COMMIT_SHA" -- preclear.yaml || git merge --no-edit "$CI_COMMIT_SHA"; } &&
          env -u PUSH_URL preclear sync --base "$CI_COMMIT_SHA" --signing-key "$SIGN_OFF_KEY"; then
          git add --all
          git diff --cached --quiet || git commit -m "Approve and pin"
          git push "$PUSH_URL" "HEAD:refs/heads/$branch" || failed=1
        else
          failed=1
        fi
      done
      exit "$failed"

# Schedule it nightly, with the description "verify".
verify:
  extends: .preclear
  rules:
    - if: $CI_PIPELINE_SCHEDULE_DESCRIPTION == "verify"
  script:
    - preclear verify
