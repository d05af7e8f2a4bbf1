# KubeVirt workers, with addresses from MetalLB.
apiVersion: v1
kind: Node
metadata:
  name: virt-1
  labels: {hypershift.openshift.io/nodePool: initech-virt-workers}
spec: {providerID: 'kubevirt://virt-1'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: virt-2
  labels: {hypershift.openshift.io/nodePool: initech-virt-workers}
spec: {providerID: 'kubevirt://virt-2'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: virt-3
  labels: {hypershift.openshift.io/nodePool: initech-virt-workers}
spec: {providerID: 'kubevirt://virt-3'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: reports-5d4f8c7b9-x0
  namespace: office
  ownerReferences:
  - {kind: ReplicaSet, name: reports-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '1', memory: 2Gi}
  nodeName: virt-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: reports-5d4f8c7b9-k1
  namespace: office
  ownerReferences:
  - {kind: ReplicaSet, name: reports-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '1', memory: 2Gi}
  nodeName: virt-2
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Service
metadata:
  name: reports
  namespace: office
  annotations: {metallb.io/ip-allocated-from-pool: public}
spec: {type: LoadBalancer}
status:
  loadBalancer:
    ingress:
    - {ip: 192.0.2.10}
---
apiVersion: v1
kind: PersistentVolumeClaimList
items: []
---
apiVersion: v1
kind: Namespace
metadata:
  name: office
  labels: {team: finance}
