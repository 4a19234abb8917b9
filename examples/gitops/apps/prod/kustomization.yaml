apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources: [namespace.yaml, ../base]
replicas:
  - {name: web, count: 3}
images:
  - name: ghcr.io/acme/web
    newTag: v1@sha256:431a7a31085474c6b5d527288ad15e85ff6dc0074568f4552bc8d33310657d18
