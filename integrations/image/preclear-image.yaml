# Admits Preclear's own image, where GitLab's runners are Pods. Copy the signer and the rule into
# your policy. The copy in each release has the repository's name filled in.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: preclear-image
spec:
  signers:
    preclear-release:
      keyless:
        issuer: https://token.actions.githubusercontent.com
        subjectRegex: 'https://github\.com/__PATTERN__/\.github/workflows/release\.yaml@refs/tags/v.+'
        claims:
          sourceRepository: https://github.com/__REPOSITORY__
    gate: {key: keys/gate.pub}
  approvers: [gate]
  rules:
    - name: preclear
      images: ["__IMAGE__"]
      attestations:
        - type: https://slsa.dev/provenance/v1
          signedBy: [preclear-release]
          where: predicate.buildDefinition.internalParameters.github.runner_environment == "github-hosted"
