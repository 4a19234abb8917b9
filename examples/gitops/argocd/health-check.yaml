# Merge this into argocd-cm, so that a wave waits for its admission policy. The controller manager
# reports a generation some seconds after the API server has put it in force.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.admissionregistration.k8s.io_ValidatingAdmissionPolicy: |
    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      return {status = "Healthy", message = "Loaded"}
    end
    return {status = "Progressing", message = "Waiting for the policy to be loaded"}
