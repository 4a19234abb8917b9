# Include this file from .gitlab-ci.yml.
include:
  - remote: https://raw.githubusercontent.com/__REPOSITORY__/__COMMIT__/templates/preclear.yml
    inputs:
      image: __IMAGE__
      # Add `apply` unless Flux or Argo CD applies the policy, and `live` for `registry` and `cluster` sources.
      jobs: check sync cache verify
