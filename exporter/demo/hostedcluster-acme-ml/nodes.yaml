# A GPU Node that the AutoNode status (8 vCPUs) does not include.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-1-1-11
  labels: {hypershift.openshift.io/nodePool: acme-ml-workers}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-1-1-12
  labels: {hypershift.openshift.io/nodePool: acme-ml-workers}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-1-2-21}
status:
  capacity: {cpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: claim-ip-10-1-2-21
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: m5.2xlarge
status:
  capacity: {cpu: '8'}
  nodeName: ip-10-1-2-21
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-1-2-22}
status:
  capacity: {cpu: '96'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: claim-ip-10-1-2-22
  labels:
    karpenter.sh/nodepool: training
    karpenter.sh/capacity-type: reserved
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: p4d.24xlarge
status:
  capacity: {cpu: '96'}
  nodeName: ip-10-1-2-22
