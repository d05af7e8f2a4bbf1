# Builds that use up the inodes of their Node.
apiVersion: v1
kind: Pod
metadata:
  name: site-5d4f8c7b9-x0
  namespace: web
  ownerReferences:
  - {kind: ReplicaSet, name: site-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: nginx
    resources:
      requests: {cpu: 500m, memory: 256Mi}
  nodeName: ip-10-2-1-11
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: site-5d4f8c7b9-k1
  namespace: web
  ownerReferences:
  - {kind: ReplicaSet, name: site-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: nginx
    resources:
      requests: {cpu: 500m, memory: 256Mi}
  nodeName: ip-10-2-1-12
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: builder-5d4f8c7b9-x0
  namespace: ci
  ownerReferences:
  - {kind: ReplicaSet, name: builder-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: build
    resources:
      requests: {cpu: '3', memory: 6Gi}
  nodeName: ip-10-2-1-11
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: builder-5d4f8c7b9-k1
  namespace: ci
  ownerReferences:
  - {kind: ReplicaSet, name: builder-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: build
    resources:
      requests: {cpu: '3', memory: 6Gi}
  nodeName: ip-10-2-1-12
status: {phase: Failed, reason: Evicted, message: 'The node was low on resource: inodes. '}
---
apiVersion: v1
kind: Pod
metadata:
  name: builder-5d4f8c7b9-q2
  namespace: ci
  ownerReferences:
  - {kind: ReplicaSet, name: builder-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: build
    resources:
      requests: {cpu: '3', memory: 6Gi}
  nodeName: ip-10-2-1-12
status: {phase: Failed, reason: Evicted, message: 'The node was low on resource: inodes. '}
---
apiVersion: v1
kind: PersistentVolumeClaimList
items: []
---
apiVersion: v1
kind: ServiceList
items: []
---
apiVersion: v1
kind: Namespace
metadata:
  name: web
  labels: {team: web}
---
apiVersion: v1
kind: Namespace
metadata:
  name: ci
  labels: {team: platform}
