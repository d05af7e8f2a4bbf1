# GPU slices. InstaSlice's webhook rewrote only the first container of the trainer.
apiVersion: v1
kind: Pod
metadata:
  name: inference-5d4f8c7b9-x0
  namespace: models
  ownerReferences:
  - {kind: ReplicaSet, name: inference-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: server
    resources:
      requests: {cpu: '8', memory: 32Gi, mig.das.com/3g.20gb: '1'}
      limits: {mig.das.com/3g.20gb: '1'}
  nodeName: ip-10-1-2-22
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: inference-5d4f8c7b9-k1
  namespace: models
  ownerReferences:
  - {kind: ReplicaSet, name: inference-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: server
    resources:
      requests: {cpu: '8', memory: 32Gi, mig.das.com/3g.20gb: '1'}
      limits: {mig.das.com/3g.20gb: '1'}
  nodeName: ip-10-1-2-22
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata: {name: trainer, namespace: models}
spec:
  containers:
  - name: train
    resources:
      requests: {cpu: '16', memory: 64Gi, instaslice.redhat.com/mig-2g.10gb: '1'}
      limits: {instaslice.redhat.com/mig-2g.10gb: '1'}
  - name: evaluate
    resources:
      requests: {cpu: '2', memory: 8Gi, nvidia.com/mig-1g.5gb: '1'}
      limits: {nvidia.com/mig-1g.5gb: '1'}
status: {phase: Pending}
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
kind: Pod
metadata:
  name: tuner-0
  namespace: training
  ownerReferences:
  - {kind: StatefulSet, name: tuner, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '40', memory: 400Gi, nvidia.com/gpu: '4'}
  nodeName: ip-10-1-2-22
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: hub-0
  namespace: notebooks
  ownerReferences:
  - {kind: StatefulSet, name: hub, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '3', memory: 8Gi}
  nodeName: ip-10-1-1-11
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Namespace
metadata:
  name: models
  labels: {team: serving}
---
apiVersion: v1
kind: Namespace
metadata:
  name: training
  labels: {team: research}
---
apiVersion: v1
kind: Namespace
metadata:
  name: notebooks
  labels: {team: research}
