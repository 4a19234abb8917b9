apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources: [namespace.yaml, ../base]
replicas:
  - {name: web, count: 3}
images:
  - {name: ghcr.io/acme/web, newTag: v1}
