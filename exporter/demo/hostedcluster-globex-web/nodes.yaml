# An orphan: Karpenter made the last Node, but its claim is gone.
apiVersion: v1
kind: Node
metadata:
  name: ip-10-2-1-11
  labels: {hypershift.openshift.io/nodePool: globex-web-workers}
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
status:
  capacity: {cpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-2-9-99
  labels: {karpenter.sh/nodepool: default}
status:
  capacity: {cpu: '16'}
  conditions:
  - {type: Ready, status: 'True'}
