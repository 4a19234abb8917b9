# One Application for policy and workloads, because sync waves order objects only inside one.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
  annotations:
    # A server-side diff tries a new image against the old policy, and fails before any wave runs.
    argocd.argoproj.io/compare-options: ServerSideDiff=false
spec:
  project: default
  source:
    repoURL: https://git.example.com/your/gitops.git
    targetRevision: main
    path: argocd
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [PruneLast=true]
    # For an API server that loads the policy later than health-check.yaml supposes.
    retry:
      limit: 5
      backoff: {duration: 5s, factor: 2, maxDuration: 1m}
