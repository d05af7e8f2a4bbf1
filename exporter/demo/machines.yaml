# Cluster API's Machines, which check the pools' Nodes from outside the guests.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: acme-prod-workers-11
  namespace: acme-acme-prod
  annotations: {hypershift.openshift.io/nodePool: acme/acme-prod-workers}
spec: {providerID: 'aws:///us-east-1a/i-075465ce79cdacf41'}
status: {phase: Running, nodeRef: {name: ip-10-0-1-11}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: acme-prod-workers-12
  namespace: acme-acme-prod
  annotations: {hypershift.openshift.io/nodePool: acme/acme-prod-workers}
spec: {providerID: 'aws:///us-east-1a/i-07aaac81631b70c3b'}
status: {phase: Running, nodeRef: {name: ip-10-0-1-12}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: acme-prod-workers-13
  namespace: acme-acme-prod
  annotations: {hypershift.openshift.io/nodePool: acme/acme-prod-workers}
spec: {providerID: 'aws:///us-east-1a/i-0dfbaca5b3a640009'}
status: {phase: Running, nodeRef: {name: ip-10-0-1-13}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: acme-ml-workers-11
  namespace: acme-acme-ml
  annotations: {hypershift.openshift.io/nodePool: acme/acme-ml-workers}
spec: {providerID: 'aws:///us-east-1a/i-08e65a77d51e8129d'}
status: {phase: Running, nodeRef: {name: ip-10-1-1-11}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: acme-ml-workers-12
  namespace: acme-acme-ml
  annotations: {hypershift.openshift.io/nodePool: acme/acme-ml-workers}
spec: {providerID: 'aws:///us-east-1a/i-0701eefe2f38f9a43'}
status: {phase: Running, nodeRef: {name: ip-10-1-1-12}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: globex-web-workers-11
  namespace: globex-globex-web
  annotations: {hypershift.openshift.io/nodePool: globex/globex-web-workers}
spec: {providerID: 'aws:///eu-west-1a/i-03ef22ac9af26afa6'}
status: {phase: Running, nodeRef: {name: ip-10-2-1-11}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: globex-web-workers-12
  namespace: globex-globex-web
  annotations: {hypershift.openshift.io/nodePool: globex/globex-web-workers}
spec: {providerID: 'aws:///eu-west-1a/i-084f31a1adf7388c0'}
status: {phase: Running, nodeRef: {name: ip-10-2-1-12}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: globex-lab-preview-11
  namespace: globex-globex-lab
  annotations: {hypershift.openshift.io/nodePool: globex/globex-lab-preview}
spec: {providerID: 'aws:///eu-west-1a/i-0a113d0861ab85f72'}
status: {phase: Running, nodeRef: {name: ip-10-3-1-11}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: globex-lab-preview-12
  namespace: globex-globex-lab
  annotations: {hypershift.openshift.io/nodePool: globex/globex-lab-preview}
spec: {providerID: 'aws:///eu-west-1a/i-08811960b4fd38090'}
status: {phase: Running, nodeRef: {name: ip-10-3-1-12}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: initech-virt-workers-1
  namespace: initech-initech-virt
  annotations: {hypershift.openshift.io/nodePool: initech/initech-virt-workers}
spec: {providerID: 'kubevirt://virt-1'}
status: {phase: Running, nodeRef: {name: virt-1}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: initech-virt-workers-2
  namespace: initech-initech-virt
  annotations: {hypershift.openshift.io/nodePool: initech/initech-virt-workers}
spec: {providerID: 'kubevirt://virt-2'}
status: {phase: Running, nodeRef: {name: virt-2}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: initech-virt-workers-3
  namespace: initech-initech-virt
  annotations: {hypershift.openshift.io/nodePool: initech/initech-virt-workers}
spec: {providerID: 'kubevirt://virt-3'}
status: {phase: Running, nodeRef: {name: virt-3}}
