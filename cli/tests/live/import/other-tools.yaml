# An image policy of each tool that `import` reads, as a cluster would hold it.
{apiVersion: v1, kind: Namespace, metadata: {name: cosign-system}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config-policy-controller, namespace: cosign-system}
data: {no-match-policy: deny}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy.sigstore.dev}
webhooks:
  - name: policy.sigstore.dev # with no rules, it is never called
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: webhook, namespace: cosign-system}}
    namespaceSelector: {matchLabels: {signed: "yes"}}
---
apiVersion: policy.sigstore.dev/v1beta1
kind: ClusterImagePolicy
metadata: {name: ours}
spec: {images: [{glob: "ghcr.io/acme/**"}], authorities: [{static: {action: pass}}]}
---
apiVersion: kyverno.io/v1beta1
kind: ClusterPolicy
metadata: {name: digests}
spec:
  validationFailureAction: Enforce
  rules:
    - name: digests
      match: {any: [{resources: {kinds: [Pod]}}]}
      verifyImages: [{imageReferences: ["*"], required: false}]
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: K8sDisallowedTags
metadata: {name: no-dev}
spec: {parameters: {tags: [dev]}}
---
apiVersion: policies.kubewarden.io/v1beta1
kind: ClusterAdmissionPolicy
metadata: {name: registries}
spec:
  module: registry://ghcr.io/kubewarden/policies/trusted-repos:v2.0.0
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]
  settings: {registries: {allow: [ghcr.io]}}
---
apiVersion: policies.kyverno.io/v1beta1
kind: ValidatingPolicy
metadata: {name: no-quay}
spec:
  validationActions: [Deny]
  validations: [{expression: "object.spec.containers.all(c, !c.image.startsWith('quay.io/'))"}]
---
apiVersion: kyverno.io/v1beta1
kind: PolicyException
metadata: {name: sandbox, namespace: cosign-system}
spec:
  exceptions: [{policyName: digests, ruleNames: [digests]}]
  match: {any: [{resources: {namespaces: [sandbox]}}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: not-other}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations: [{expression: "object.spec.containers.all(c, !c.image.contains('/other/'))"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: not-other}
spec: {policyName: not-other, validationActions: [Deny]}
