# A GPU Node that the AutoNode status (8 vCPUs) does not include.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-1-1-11
  labels: {hypershift.openshift.io/nodePool: acme-ml-workers}
spec: {providerID: 'aws:///us-east-1a/i-08e65a77d51e8129d'}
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
spec: {providerID: 'aws:///us-east-1a/i-0701eefe2f38f9a43'}
status:
  capacity: {cpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-1-2-21}
spec: {providerID: 'aws:///us-east-1a/i-054cb041b9f1eb1e3'}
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
spec: {providerID: 'aws:///us-east-1a/i-079ea4ac994e70345'}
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
  capacity: {cpu: '1'} # Somebody has edited this, but the instance type gives it away.
  nodeName: ip-10-1-2-22
