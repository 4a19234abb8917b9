//! The rights that `apply` needs.

/// A ClusterRole with those rights and no others, as YAML.
pub fn cluster_role() -> &'static str {
    "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: preclear-apply
rules:
# The compiled objects, and the marker that shows when they are in force.
- apiGroups: [admissionregistration.k8s.io]
  resources:
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  verbs: [get, list, create, patch, update, delete]
# Only ever as a dry run, which asks for the marker.
- apiGroups: ['']
  resources: [configmaps]
  verbs: [create]
# To find the running workloads that a folder would strand.
- apiGroups: ['']
  resources: [namespaces, pods, replicationcontrollers]
  verbs: [list]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list]
"
}
