# Written by `preclear pin --kustomize`. Run it again instead of editing.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target:
    namespace: shop
    kind: Deployment
    name: cache
    group: apps
  patch: |-
    [
      {"op":"test","path":"/spec/template/spec/containers/0/image","value":"redis:7"},
      {"op":"replace","path":"/spec/template/spec/containers/0/image","value":"redis:7@sha256:4e4433ef3620b462332534e28a74a3b9ecdae03ec5f007ffaf5a97b0b2244c20"}
    ]
- target:
    namespace: shop
    kind: Deployment
    name: web
    group: apps
  patch: |-
    [
      {"op":"test","path":"/spec/template/spec/containers/0/image","value":"ghcr.io/acme/web:v1"},
      {"op":"replace","path":"/spec/template/spec/containers/0/image","value":"ghcr.io/acme/web:v1@sha256:431a7a31085474c6b5d527288ad15e85ff6dc0074568f4552bc8d33310657d18"},
      {"op":"test","path":"/spec/template/spec/initContainers/0/image","value":"ghcr.io/acme/migrate:v1"},
      {"op":"replace","path":"/spec/template/spec/initContainers/0/image","value":"ghcr.io/acme/migrate:v1@sha256:e18e341f0bb2ef75ec006d5d6a9b7d07a3def31756395d5f2403f3cde9968f12"}
    ]
