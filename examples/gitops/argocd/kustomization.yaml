apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The policy is compiled with sync wave -100, and the workloads are in wave 0.
resources: [../cluster/policy, ../apps/prod]
