# A read-only identity for the exporter. Apply it in a hosted cluster, not in the management cluster.
apiVersion: v1
kind: Namespace
metadata:
  name: hypershift-exporter
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reader
  namespace: hypershift-exporter
automountServiceAccountToken: false
---
# Kubernetes fills in a token that lasts until this Secret is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: reader-token
  namespace: hypershift-exporter
  annotations:
    kubernetes.io/service-account.name: reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hypershift-exporter-reader
rules:
  # For the bill.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  # For workloads. Not needed with --workloads management or none.
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims, services, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch]}
  # For the labels that workloads inherit. Not needed without --allocation-label.
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hypershift-exporter-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hypershift-exporter-reader}
subjects:
  - {kind: ServiceAccount, name: reader, namespace: hypershift-exporter}
