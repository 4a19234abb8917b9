# Admit images only from the registries that you list.
#
# Replace registry.example.com with yours. This needs no key or network.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: allowed-registries
spec:
  unmatched: deny
  rules:
    - name: allowed-registries
      images:
        - "registry.example.com/**"
        - "registry.k8s.io/**"
      admit: any
