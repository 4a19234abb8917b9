# Include from .gitlab-ci.yml, once for each Target that has a `registry` or a `cluster` source:
#
#   include:
#     - local: ci/preclear-loop.yml
#       inputs: {image: registry.example.com/tools/preclear:1}
#
# Schedule it for every few minutes, with the description "loop". An image's pipeline starts it
# after signing, and waits for it:
#
#   admit:
#     trigger: {project: your/deploy, strategy: depend}
#     inherit: {variables: false}
#
# Whoever may start a pipeline can pass it variables, so let no role do that in this project's settings.
spec:
  inputs:
    image:
      description: An image with bash, git, kubectl and preclear, and with kustomize and helm if your sources need them
    stage:
      default: deploy
    target:
      default: cluster
      regex: ^[a-z0-9.-]+$
    gitops:
      description: Whether Flux or Argo CD applies the compiled folder
      default: "false"
      options: ["false", "true"]
---
# Make these protected variables: SIGN_OFF_KEY and KUBECONFIG (of type File), COSIGN_PASSWORD, and
# PUSH_URL (this repository's address, with a token that may push to the default branch).
"loop-$[[ inputs.target ]]":
  image: $[[ inputs.image ]]
  stage: $[[ inputs.stage ]]
  rules:
    - if: $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH
      when: never
    - if: $CI_PIPELINE_SCHEDULE_DESCRIPTION == "loop" || $CI_PIPELINE_SOURCE == "pipeline"
  # One at a time for each Target's clusters.
  resource_group: preclear-loop-$[[ inputs.target ]]
  variables:
    GIT_DEPTH: "0"
    TARGET: $[[ inputs.target ]]
    GITOPS: $[[ inputs.gitops ]]
  script:
    - git config user.name CI
    - git config user.email ci@example.com
    # If the branch moves meanwhile, the work is done again on top of it.
    - |
      for attempt in 1 2 3; do
        git fetch "$PUSH_URL" "$CI_DEFAULT_BRANCH"
        git reset --hard FETCH_HEAD
        env -u PUSH_URL preclear sync --live --target "$TARGET" --signing-key "$SIGN_OFF_KEY"
        git add --all
        git diff --cached --quiet || git commit -m "Approve what is new for $TARGET"
        if git push "$PUSH_URL" "HEAD:refs/heads/$CI_DEFAULT_BRANCH"; then break; fi
        test "$attempt" -lt 3
      done
    - test "$GITOPS" = true || preclear apply --target "$TARGET"
