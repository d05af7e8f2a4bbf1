# Control planes, and the virtual machines of the KubeVirt cluster.
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-5d4f8c7b9-x0
  namespace: acme-acme-prod
  ownerReferences:
  - {kind: ReplicaSet, name: kube-apiserver-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: kube-apiserver
    resources:
      requests: {cpu: 350m, memory: 2Gi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
  containerStatuses:
  - name: kube-apiserver
    ready: true
    restartCount: 1
    state:
      running: {startedAt: '2026-01-06T08:40:12Z'}
    lastState:
      terminated: {reason: OOMKilled, exitCode: 137, finishedAt: '2026-01-06T08:40:00Z', containerID: 'cri-o://apiserver-0'}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-5d4f8c7b9-k1
  namespace: acme-acme-prod
  ownerReferences:
  - {kind: ReplicaSet, name: kube-apiserver-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: kube-apiserver
    resources:
      requests: {cpu: 350m, memory: 2Gi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: etcd-0
  namespace: acme-acme-prod
  ownerReferences:
  - {kind: StatefulSet, name: etcd, controller: true}
spec:
  containers:
  - name: etcd
    resources:
      requests: {cpu: 300m, memory: 600Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-etcd-0, namespace: acme-acme-prod}
spec:
  resources:
    requests: {storage: 1Mi}
  storageClassName: gp3
status:
  phase: Bound
  capacity: {storage: 8Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: operator-5d4f8c7b9-x0
  namespace: hypershift
  ownerReferences:
  - {kind: ReplicaSet, name: operator-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: operator
    resources:
      requests: {cpu: 10m, memory: 150Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstance
metadata:
  name: virt-1
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: VirtualMachine, name: virt-1, controller: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: virt-launcher-virt-1
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: VirtualMachineInstance, name: virt-1, controller: true}
spec:
  containers:
  - name: compute
    resources:
      requests: {cpu: 400m, memory: 8500Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstance
metadata:
  name: virt-2
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: VirtualMachine, name: virt-2, controller: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: virt-launcher-virt-2
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: VirtualMachineInstance, name: virt-2, controller: true}
spec:
  containers:
  - name: compute
    resources:
      requests: {cpu: 400m, memory: 8500Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstance
metadata:
  name: virt-3
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: VirtualMachine, name: virt-3, controller: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: virt-launcher-virt-3
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: VirtualMachineInstance, name: virt-3, controller: true}
spec:
  containers:
  - name: compute
    resources:
      requests: {cpu: 400m, memory: 8500Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: etcd-0
  namespace: acme-acme-ml
  ownerReferences:
  - {kind: StatefulSet, name: etcd, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 300m, memory: 600Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-5d4f8c7b9-x0
  namespace: acme-acme-ml
  ownerReferences:
  - {kind: ReplicaSet, name: kube-apiserver-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 700m, memory: 4Gi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: etcd-0
  namespace: globex-globex-web
  ownerReferences:
  - {kind: StatefulSet, name: etcd, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 300m, memory: 600Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-5d4f8c7b9-x0
  namespace: globex-globex-web
  ownerReferences:
  - {kind: ReplicaSet, name: kube-apiserver-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 700m, memory: 4Gi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: etcd-0
  namespace: globex-globex-lab
  ownerReferences:
  - {kind: StatefulSet, name: etcd, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 300m, memory: 600Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-5d4f8c7b9-x0
  namespace: globex-globex-lab
  ownerReferences:
  - {kind: ReplicaSet, name: kube-apiserver-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 700m, memory: 4Gi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: etcd-0
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: StatefulSet, name: etcd, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 300m, memory: 600Mi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-5d4f8c7b9-x0
  namespace: initech-initech-virt
  ownerReferences:
  - {kind: ReplicaSet, name: kube-apiserver-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 700m, memory: 4Gi}
  nodeName: node-1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
