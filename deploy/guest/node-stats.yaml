# Only for --node-stats, on top of reader.yaml. This is not read-only: `get` on nodes/proxy also lets its
# holder run commands in every container of the hosted cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hypershift-exporter-node-stats
rules:
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hypershift-exporter-node-stats
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hypershift-exporter-node-stats}
subjects:
  - {kind: ServiceAccount, name: reader, namespace: hypershift-exporter}
