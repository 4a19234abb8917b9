invalid-cases:
  before:
    - say: A case expects a verdict that does not exist.
    - file: preclear.test.yaml
      text: |
        apiVersion: preclear.dev/v1
        kind: ImagePolicyTest
        cases:
          - {image: "ghcr.io/acme/web:v1", expect: refuse}
    - run: preclear test
  after:
    - {file: preclear.test.yaml, from: "expect: refuse", to: "expect: deny"}

case-failed:
  before:
    - say: A case expects a bare tag to be admitted, and the rule needs a digest.
    - file: preclear.test.yaml
      text: |
        apiVersion: preclear.dev/v1
        kind: ImagePolicyTest
        cases:
          - {image: "ghcr.io/acme/web:v1", expect: admit}
    - run: preclear test
  after:
    - {file: preclear.test.yaml, from: "expect: admit", to: "expect: deny, message: has no digest"}

not-tested:
  before:
    - say: No case has an image that the rule `ours` matches.
    - file: preclear.test.yaml
      text: |
        apiVersion: preclear.dev/v1
        kind: ImagePolicyTest
        cases:
          - {image: "redis:7", expect: deny}
    - run: preclear test
  after:
    - file: preclear.test.yaml
      from: "cases:"
      to: "cases:\n  - {image: \"ghcr.io/acme/web:v1\", expect: deny}"

invalid-import:
  before:
    - say: "`import` is given workloads, and not another tool's policies."
    - run: preclear import manifests/
  after:
    - file: old-policies/digests.yaml
      text: |
        apiVersion: constraints.gatekeeper.sh/v1beta1
        kind: K8sImageDigests
        metadata: {name: digests}
    - instead: preclear import old-policies/

import-note:
  before:
    - say: A prefix with no slash also lets in `ghcr.io.evil.example`, and the imported policy keeps that meaning.
    - file: old-policies/repos.yaml
      text: |
        apiVersion: constraints.gatekeeper.sh/v1beta1
        kind: K8sAllowedRepos
        metadata: {name: repos}
        spec:
          match: {excludedNamespaces: [kube-system]}
          parameters: {repos: [ghcr.io]}
    - run: preclear import old-policies/
  after:
    - {file: old-policies/repos.yaml, from: "repos: [ghcr.io]", to: "repos: [ghcr.io/]"}

internal:
  before:
    - say: No input is known to cause this, so it has no example that runs.
  after:
    - say: Report it, with the command and the smallest policy that shows it.
