# An orphan: Karpenter made the last Node, but its claim is gone.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-2-1-11
  labels: {hypershift.openshift.io/nodePool: globex-web-workers}
spec: {providerID: 'aws:///eu-west-1a/i-03ef22ac9af26afa6'}
status:
  capacity: {cpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-2-1-12
  labels: {hypershift.openshift.io/nodePool: globex-web-workers}
spec: {providerID: 'aws:///eu-west-1a/i-084f31a1adf7388c0'}
status:
  capacity: {cpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-2-9-99
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: m5.4xlarge
spec: {providerID: 'aws:///eu-west-1a/i-0f3c9a71d2b48e605'}
status:
  capacity: {cpu: '16'}
  conditions:
  - {type: Ready, status: 'True'}
