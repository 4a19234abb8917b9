invalid-usage:
  before:
    - say: Two flags contradict each other, since pinning in the cluster needs Kubernetes 1.34.
    - run: preclear compile -o out --mutate --kubernetes 1.30
  after:
    - instead: preclear compile -o out --mutate --kubernetes 1.34

invalid-policy:
  before:
    - say: A field's name is misspelt.
    - {file: preclear.yaml, from: "signedBy: [release]", to: "signedby: [release]"}
    - run: preclear sync
  after:
    - {file: preclear.yaml, from: "signedby: [release]", to: "signedBy: [release]"}

policy-warning:
  before:
    - say: An exception names a registry with a port, which reads as an image with a tag.
    - file: preclear.yaml
      from: "  rules:"
      to: |2-
          exceptions: [{images: ["registry.example:5000"], reason: A test registry.}]
          rules:
    - run: preclear sync
  after:
    - {file: preclear.yaml, from: 'images: ["registry.example:5000"]', to: 'images: ["registry.example:5000/**"]'}

invalid-target:
  before:
    - say: A Target names a policy that does not exist.
    - file: preclear.yaml
      from: "  output:"
      to: "  policies: [prod]\n  output:"
    - run: preclear sync
  after:
    - {file: preclear.yaml, from: "policies: [prod]", to: "policies: [production]"}

invalid-input:
  before:
    - say: A manifest is not valid YAML.
    - {file: manifests/web.yaml, from: "metadata: {name: web, namespace: shop}", to: "metadata: {name: web, namespace: shop"}
    - run: preclear check manifests/
  after:
    - {file: manifests/web.yaml, from: "metadata: {name: web, namespace: shop", to: "metadata: {name: web, namespace: shop}"}

nothing-checked:
  before:
    - say: The folder that is checked holds no workload.
    - file: config/settings.yaml
      text: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
    - run: preclear check config/
  after:
    - instead: preclear check manifests/

file-error:
  before:
    - say: A path is misspelt.
    - run: preclear check manifest/
  after:
    - instead: preclear check manifests/

file-in-the-way:
  before:
    - say: There is a sign-off key already, and `init` never replaces one.
    - run: preclear init --key-only
  after:
    - instead: preclear init --key-only -o next

tool-missing:
  needs: [kustomize]
  before:
    - say: A source is an overlay, and neither kustomize nor kubectl is installed.
      script: |
        ln -s "$(command -v preclear)" "$(command -v git)" .bin/
        echo 'PATH=$PWD/.bin' > .env
    - file: manifests/kustomization.yaml
      text: |
        resources: [web.yaml]
        namePrefix: prod-
    - run: preclear sync
  after:
    - say: Install kustomize.
      script: echo > .env

tool-failed:
  cluster: true
  before:
    - say: kubectl has no context of this name.
    - run: preclear audit --live --context staging
  after:
    - instead: preclear audit --live
