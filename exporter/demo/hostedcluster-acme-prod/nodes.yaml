# Healthy: a NodePool and Karpenter side by side, all of it billed.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-11
  labels: {hypershift.openshift.io/nodePool: acme-prod-workers}
spec: {providerID: 'aws:///us-east-1a/i-075465ce79cdacf41'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-12
  labels: {hypershift.openshift.io/nodePool: acme-prod-workers}
spec: {providerID: 'aws:///us-east-1a/i-07aaac81631b70c3b'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-13
  labels: {hypershift.openshift.io/nodePool: acme-prod-workers}
spec: {providerID: 'aws:///us-east-1a/i-0dfbaca5b3a640009'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-0-2-21}
spec: {providerID: 'aws:///us-east-1a/i-04b1a45f642dda322'}
status:
  capacity: {cpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: claim-ip-10-0-2-21
  labels:
    karpenter.sh/nodepool: batch
    karpenter.sh/capacity-type: spot
    kubernetes.io/arch: arm64
    node.kubernetes.io/instance-type: c6g.2xlarge
status:
  capacity: {cpu: '8'}
  nodeName: ip-10-0-2-21
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-0-2-22}
spec: {providerID: 'aws:///us-east-1a/i-04cb9218fea0d4a40'}
status:
  capacity: {cpu: '16'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: claim-ip-10-0-2-22
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: m5.4xlarge
status:
  capacity: {cpu: '16'}
  nodeName: ip-10-0-2-22
