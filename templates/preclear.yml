# The GitLab component. Its scripts are integrations/ci/, which Preclear's image holds.
spec:
  inputs:
    image:
      description: Preclear's image, or one that is built on it
      type: string
    jobs:
      description: The jobs to run, apart by spaces
      type: string
      default: check sync cache verify
      regex: ^(check|sync|live|apply|verify|cache)( (check|sync|live|apply|verify|cache))*$
    policy:
      description: The policy file, or a folder of them, from the top of the repository
      type: string
      default: preclear.yaml
    branches:
      description: What the names of the branches that sync signs for start with, apart by spaces
      type: string
      default: renovate/ preclear/
      regex: ^[\w.-][\w./-]*/( [\w.-][\w./-]*/)*$
    stage:
      description: The stage of check, sync, cache and verify
      type: string
      default: test
    deploy-stage:
      description: The stage of apply and live
      type: string
      default: deploy
---
.preclear:
  image: $[[ inputs.image ]]
  stage: $[[ inputs.stage ]]
  # A default `before_script`, `after_script` or `cache` could run a branch's files beside the key.
  inherit:
    default: [tags]
  # Nor does it take another job's artifacts. A revocation does not wait for other jobs, nor fail with them.
  needs: []
  variables:
    GIT_DEPTH: "0"
    GIT_STRATEGY: clone
    GIT_SUBMODULE_STRATEGY: none
    PRECLEAR_BRANCHES: $[[ inputs.branches ]]
    PRECLEAR_JOBS: $[[ inputs.jobs ]]
    PRECLEAR_POLICY: $[[ inputs.policy ]]

preclear-check:
  extends: .preclear
  rules:
    - if: '"$[[ inputs.jobs ]]" =~ /check/ && $CI_PIPELINE_SOURCE == "merge_request_event"'
  script:
    - /usr/local/lib/preclear/gitlab check
  artifacts:
    when: always
    expose_as: Preclear summary
    paths: [preclear-summary.md]

preclear-sync:
  extends: .preclear
  rules:
    - if: '"$[[ inputs.jobs ]]" =~ /sync/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SCHEDULE_DESCRIPTION == "preclear sync"'
  resource_group: preclear-sync
  script:
    - /usr/local/lib/preclear/gitlab sync

preclear-cache:
  extends: .preclear
  rules:
    - if: '"$[[ inputs.jobs ]]" =~ /cache/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"'
    - if: '"$[[ inputs.jobs ]]" =~ /cache/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SCHEDULE_DESCRIPTION == "preclear verify"'
  script:
    - /usr/local/lib/preclear/gitlab cache
  artifacts:
    access: developer
    expire_in: 3 days
    paths: [preclear-cache.tar.gz]

preclear-verify:
  extends: .preclear
  rules:
    - if: '"$[[ inputs.jobs ]]" =~ /verify/ && $CI_PIPELINE_SCHEDULE_DESCRIPTION == "preclear verify"'
  script:
    - /usr/local/lib/preclear/gitlab verify

preclear-apply:
  extends: .preclear
  stage: $[[ inputs.deploy-stage ]]
  rules:
    - if: '"$[[ inputs.jobs ]]" =~ /apply/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"'
    - if: '"$[[ inputs.jobs ]]" =~ /apply/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "web"'
  resource_group: preclear-apply
  script:
    - /usr/local/lib/preclear/gitlab apply

preclear-live:
  extends: .preclear
  stage: $[[ inputs.deploy-stage ]]
  rules:
    - if: '"$[[ inputs.jobs ]]" =~ /live/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SCHEDULE_DESCRIPTION == "preclear live"'
    - if: '"$[[ inputs.jobs ]]" =~ /live/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "pipeline"'
  resource_group: preclear-live
  script:
    - /usr/local/lib/preclear/gitlab live
