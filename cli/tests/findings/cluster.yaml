image-policy:
  before:
    - say: A Pod names an image that no rule matches.
    - file: manifests/cache.yaml
      text: |
        apiVersion: v1
        kind: Pod
        metadata: {name: cache, namespace: shop}
        spec:
          containers: [{name: redis, image: "redis:7"}]
    - run: preclear check manifests/
  after:
    - file: preclear.yaml
      from: "  rules:"
      to: "  rules:\n    - {name: third-party, images: [redis]}"
    - run: preclear sync --signing-key keys/gate.key

later-pod-refused:
  before:
    - say: cert-manager will start its solver from an image that is neither approved nor pinned.
    - file: manifests/web.yaml
      from: "        - name: web"
      to: |2-
                - name: web
                  args: ["--acme-http01-solver-image=ghcr.io/acme/agent:v1"]
    - run: preclear check manifests/
  after:
    - run: preclear sync --signing-key keys/gate.key

image-unchecked:
  before:
    - say: A Prometheus names no image, so its operator will choose one.
    - file: manifests/prometheus.yaml
      text: |
        apiVersion: monitoring.coreos.com/v1
        kind: Prometheus
        metadata: {name: main, namespace: shop}
        spec:
          replicas: 1
    - run: preclear sync --signing-key keys/gate.key
  after:
    - file: manifests/prometheus.yaml
      from: "  replicas: 1"
      to: "  replicas: 1\n  image: ghcr.io/acme/prometheus:v1"

namespace-assumed:
  before:
    - say: The policy selects namespaces by a label, and the input does not say which labels `shop` has.
    - file: preclear.yaml
      from: "  rules:"
      to: "  namespaces: {selector: {matchLabels: {env: prod}}}\n  rules:"
    - run: preclear check manifests/
  after:
    - file: manifests/namespace.yaml
      text: |
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {env: prod}}

explanation:
  before:
    - run: preclear check manifests/ --explain
  after:
    - instead: preclear check manifests/

output-limit:
  before:
    - say: The policy has hundreds of rules like the one below, whose patterns start with `**`. The API server would have to try each of them on every image.
      script: |
        for n in $(seq 2 400); do echo "    - {name: team-$n, images: ['**/team-$n/*'], admit: pinned}"; done > .rules
        sed -i '/^  rules:/r .rules' preclear.yaml
    - file: preclear.yaml
      from: "  rules:"
      to: "  rules:\n    - {name: team-1, images: ['**/team-1/*'], admit: pinned}"
    - run: preclear compile -o out
  after:
    - say: Start each pattern with its registry.
    - run: sed -i 's|\*\*/team|quay.io/team|' preclear.yaml

mutation-clash:
  before:
    - say: One policy pins `web:v1` in the cluster, and another admits it only as a bare tag.
    - file: legacy.yaml
      text: |
        apiVersion: preclear.dev/v1
        kind: ImagePolicy
        metadata: {name: legacy}
        spec:
          rules: [{name: quay, images: ["quay.io/**"], admit: any}]
          exceptions: [{images: ["ghcr.io/acme/web:v1"], reason: It has not moved yet.}]
    - run: preclear compile -p preclear.yaml -p legacy.yaml -o out --mutate --kubernetes 1.34
  after:
    - {file: legacy.yaml, from: 'images: ["ghcr.io/acme/web:v1"]', to: 'images: ["ghcr.io/acme/web"]'}

incomplete-dump:
  cluster: true
  before:
    - say: The dump has the Deployments, and not the Pods that are running.
      script: |
        kubectl apply -f manifests/
        kubectl run web -n shop --image "$(grep -o 'ghcr.*' manifests/web.yaml)"
    - run: kubectl get deploy -A -o json | preclear audit -
  after:
    - instead: preclear audit --live

approvals-frozen:
  before:
    - say: A sign-off is lost, and an incident cannot wait for it.
    - run: rm -r approvals/production/_sign-offs
    - run: preclear except ghcr.io/acme/web:v2 --until 4h --reason "The signing service is down"
  after:
    - say: The exception was made all the same. Restore the sign-off when there is time.
    - run: git restore approvals

revocation-incomplete:
  before:
    - say: The compiled folder is not in this checkout, so nothing that a cluster gets would refuse the image.
      script: sed -i '/^---/,$d' preclear.yaml && mv cluster ../deploy
    - run: preclear revoke ghcr.io/acme/web:v1 --reason CVE-2026-1234
  after:
    - instead: preclear revoke ghcr.io/acme/web:v1 --reason CVE-2026-1234 -o ../deploy/policy

revocation-lifted:
  before:
    - say: A revocation was committed, and its entry is then lost by going back to the older policy.
    - run: |
        preclear revoke ghcr.io/acme/web:v1 --reason CVE-2026-1234
        git commit -am "Revoke v1"
        git restore --source HEAD~1 preclear.yaml
    - run: preclear sync
  after:
    - say: Put the entry back. If the revocation really should end, say why in the entry.
    - run: git restore preclear.yaml
    - file: preclear.yaml
      from: "      reason:"
      to: "      lifted: It was a false alarm.\n      reason:"

workload-stranded:
  cluster: true
  before:
    - say: The cluster runs a Deployment that no source has, so its image is not approved.
    - run: kubectl create deployment old -n shop --image ghcr.io/acme/web:v2
    - run: preclear apply
  after:
    - say: Approve and pin its image, or remove the workload.
    - run: kubectl delete deployment old -n shop

clock-skew:
  cluster: true
  before:
    - say: This machine's clock is far ahead of the cluster's.
      script: |
        cat > .bin/kubectl <<END
        #!/bin/bash
        set -o pipefail
        "$(command -v kubectl)" "\$@" | sed -E 's/^[0-9]{4}-/2020-/'
        END
        chmod +x .bin/kubectl
        echo 'PATH=$PWD/.bin:$PATH' > .env
    - run: preclear apply
  after:
    - say: Set the clock.
      script: rm .env

not-in-force:
  cluster: true
  before:
    - say: The API server takes longer to load the policy than `apply` may wait.
      script: |
        cat > .bin/kubectl <<END
        #!/bin/bash
        case "\$*" in *--dry-run=server*) exec cat > /dev/null ;; esac
        exec "$(command -v kubectl)" "\$@"
        END
        chmod +x .bin/kubectl
        echo 'PATH=$PWD/.bin:$PATH' > .env
    - run: preclear apply --timeout 1s
  after:
    - say: Apply again, and give it longer. The default is two minutes.
      script: rm .env
    - instead: preclear apply

switched-to-warn:
  cluster: true
  before:
    - say: The policy was [switched to warn](../guides/incident.md#switch-to-warn) in an incident.
      script: preclear apply
    - run: |
        kubectl patch validatingadmissionpolicybinding preclear-production.1-of-1 \
          --type merge -p '{"spec": {"validationActions": ["Warn", "Audit"]}}'
    - run: preclear apply
  after:
    - instead: preclear apply --enforce
