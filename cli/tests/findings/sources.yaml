unrendered:
  needs: [kustomize]
  before:
    - say: "`check` is given an overlay, which only `sync` renders."
    - file: manifests/kustomization.yaml
      text: |
        resources: [web.yaml]
        namePrefix: prod-
    - run: preclear check manifests/
  after:
    - instead: kustomize build manifests/ | preclear check -

render-failed:
  needs: [kustomize]
  before:
    - say: An overlay lists a file that does not exist.
    - file: manifests/kustomization.yaml
      text: |
        resources: [wbe.yaml]
        namePrefix: prod-
    - run: preclear sync
  after:
    - {file: manifests/kustomization.yaml, from: "resources: [wbe.yaml]", to: "resources: [web.yaml]"}

not-rendered:
  before:
    - say: An Application deploys a fixed commit of another repository.
    - file: manifests/agent.yaml
      text: |
        apiVersion: argoproj.io/v1alpha1
        kind: Application
        metadata: {name: agent, namespace: argocd}
        spec:
          source: {repoURL: "https://git.example.com/acme/agent", targetRevision: v1.0.0, path: deploy}
          destination: {namespace: shop}
    - run: preclear sync --signing-key keys/gate.key
  after:
    - file: preclear.yaml
      from: "    - manifests"
      to: |2-
            - manifests
            - {images: ["ghcr.io/acme/agent:v1"]}
          accept:
            - {code: not-rendered, in: Application argocd/agent, reason: Its image is listed above.}

encrypted-value:
  needs: [helm, kustomize]
  before:
    - say: A HelmRelease takes its values from a Secret that only the cluster has, so they could choose any image.
      script: cp -R ../charts/agent chart
    - file: manifests/agent.yaml
      text: |
        apiVersion: source.toolkit.fluxcd.io/v1
        kind: GitRepository
        metadata: {name: shop, namespace: shop}
        spec: {url: "https://git.example.com/acme/shop"}
        ---
        apiVersion: helm.toolkit.fluxcd.io/v2
        kind: HelmRelease
        metadata: {name: agent, namespace: shop}
        spec:
          chart:
            spec: {chart: chart, sourceRef: {kind: GitRepository, name: shop}}
          valuesFrom:
            - {kind: Secret, name: agent}
    - run: preclear sync --signing-key keys/gate.key
  after:
    - say: Take only the one secret value from there. Preclear can then tell that no image depends on it.
    - file: manifests/agent.yaml
      from: "{kind: Secret, name: agent}"
      to: "{kind: Secret, name: agent, valuesKey: token, targetPath: token}"

version-range:
  needs: [helm]
  before:
    - say: A chart's version is a range.
      script: |
        helm package ../charts/agent --destination ../charts
        helm repo index ../charts
        echo 'export HTTP_PROXY=$HTTPS_PROXY' > .env
    - file: preclear.yaml
      from: "    - manifests"
      to: |2-
            - manifests
            - {chart: agent, repository: "http://charts.example.com", version: 1.x, values: [agent.yaml]}
    - file: agent.yaml
      text: |
        tag: v1
    - run: preclear sync --signing-key keys/gate.key
  after:
    - {file: preclear.yaml, from: "version: 1.x", to: "version: 1.0.0"}

application-set:
  before:
    - say: An ApplicationSet selects clusters by a label, and the Target describes no cluster.
    - file: argocd/set.yaml
      text: |
        apiVersion: argoproj.io/v1alpha1
        kind: ApplicationSet
        metadata: {name: web, namespace: argocd}
        spec:
          generators:
            - clusters: {selector: {matchLabels: {env: prod}}}
          template:
            metadata: {name: "web-{{name}}"}
            spec:
              source: {repoURL: "https://git.example.com/acme/shop", path: manifests}
              destination: {server: "{{server}}", namespace: shop}
    - {file: preclear.yaml, from: "- manifests", to: "- argocd"}
    - run: preclear sync
  after:
    - file: preclear.yaml
      from: "  sources:"
      to: "  argoClusters: [{name: prod-eu, labels: {env: prod}}]\n  sources:"

unset-variable:
  needs: [kustomize]
  before:
    - say: Flux fills in a tag from a ConfigMap that only the cluster has.
    - file: flux/web.yaml
      text: |
        apiVersion: source.toolkit.fluxcd.io/v1
        kind: GitRepository
        metadata: {name: shop, namespace: flux-system}
        spec: {url: "https://git.example.com/acme/shop"}
        ---
        apiVersion: kustomize.toolkit.fluxcd.io/v1
        kind: Kustomization
        metadata: {name: web, namespace: flux-system}
        spec:
          sourceRef: {kind: GitRepository, name: shop}
          path: manifests
          postBuild:
            substituteFrom: [{kind: ConfigMap, name: versions}]
    - {file: preclear.yaml, from: "- manifests", to: "- flux"}
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:${WEB_TAG}"}
    - run: preclear sync
  after:
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:${WEB_TAG}", to: "image: ghcr.io/acme/web:v1"}

hidden-image:
  before:
    - say: A custom resource names an image in a place that Preclear does not know.
    - file: manifests/collector.yaml
      text: |
        apiVersion: acme.example/v1
        kind: Collector
        metadata: {name: logs, namespace: shop}
        spec:
          agentImage: ghcr.io/acme/agent:v1
    - run: preclear sync --signing-key keys/gate.key
  after:
    - file: preclear.yaml
      from: "  rules:"
      to: "  imagePaths: [{kind: Collector, group: acme.example, path: spec.agentImage}]\n  rules:"

injected-image:
  before:
    - say: A label asks Istio to add its sidecar.
    - {file: manifests/web.yaml, from: "labels: {app: web}", to: 'labels: {app: web, sidecar.istio.io/inject: "true"}'}
    - run: preclear sync --signing-key keys/gate.key
  after:
    - file: preclear.yaml
      from: "    - manifests"
      to: |2-
            - manifests
            - {images: ["docker.io/istio/proxyv2:1.27.1"]}
          accept:
            - {code: injected-image, in: Deployment shop/web, reason: The sidecar is listed above.}
    - file: preclear.yaml
      from: "  rules:"
      to: "  rules:\n    - {name: mesh, images: [docker.io/istio/proxyv2], admit: approved-tag}"

cannot-pin:
  before:
    - say: "`pin` meets a tag that has not been approved."
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:v2"}
    - run: preclear pin manifests/ --write
  after:
    - run: preclear approve manifests/ --signing-key keys/gate.key

no-place-to-pin:
  needs: [helm]
  before:
    - say: A vendor's chart writes its image into a template, with no value that could take a digest.
      script: |
        cp -R ../charts/agent vendor
        sed -i 's/{{ .Values.tag }}/v1/' vendor/templates/agent.yaml
        helm package vendor
    - file: preclear.yaml
      from: "    - manifests"
      to: "    - manifests\n    - {chart: agent-1.0.0.tgz, release: agent}"
    - run: preclear sync --signing-key keys/gate.key
  after:
    - say: Take a version of the chart that has a value for the tag, and give the release a file of values. If there is none, paste the rule that the error prints, which admits the image by its tag. The finding is then only a warning.
      script: helm package ../charts/agent --version 1.1.0
    - file: agent.yaml
      text: |
        tag: v1
    - file: preclear.yaml
      from: "{chart: agent-1.0.0.tgz, release: agent}"
      to: "{chart: agent-1.1.0.tgz, release: agent, values: [agent.yaml]}"

out-of-date:
  before:
    - say: The policy was changed, and has not been compiled since.
    - {file: preclear.yaml, from: "mode: enforce", to: "mode: warn"}
    - run: preclear sync --check
  after:
    - run: preclear sync
