# The pool's instance type is unknown, and it has no Ready Node to take a size from.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-3-1-11
  labels: {hypershift.openshift.io/nodePool: globex-lab-preview}
spec: {providerID: 'aws:///eu-west-1a/i-0a113d0861ab85f72'}
status:
  capacity: {cpu: '12', memory: 48Gi}
  conditions:
  - {type: Ready, status: 'False'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-3-1-12
  labels: {hypershift.openshift.io/nodePool: globex-lab-preview}
spec: {providerID: 'aws:///eu-west-1a/i-08811960b4fd38090'}
status:
  capacity: {cpu: '12', memory: 48Gi}
  conditions:
  - {type: Ready, status: 'False'}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-3-2-21}
spec: {providerID: 'aws:///eu-west-1a/i-08bb230346b6e227a'}
status:
  capacity: {cpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: claim-ip-10-3-2-21
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/capacity-type: spot
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: m6i.2xlarge
status:
  capacity: {cpu: '8'}
  nodeName: ip-10-3-2-21
---
apiVersion: v1
kind: PodList
items: []
---
apiVersion: v1
kind: PersistentVolumeClaimList
items: []
---
apiVersion: v1
kind: ServiceList
items: []
