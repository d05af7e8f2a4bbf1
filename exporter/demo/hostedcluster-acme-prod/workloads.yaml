# A shop with a volume, a load balancer, a CronJob and a container that runs out of memory.
apiVersion: v1
kind: Pod
metadata:
  name: storefront-5d4f8c7b9-x0
  namespace: shop
  ownerReferences:
  - {kind: ReplicaSet, name: storefront-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '2', memory: 4Gi}
  initContainers:
  - name: proxy
    resources:
      requests: {cpu: 100m, memory: 128Mi}
    restartPolicy: Always
  nodeName: ip-10-0-1-11
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: storefront-5d4f8c7b9-k1
  namespace: shop
  ownerReferences:
  - {kind: ReplicaSet, name: storefront-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '2', memory: 4Gi}
  initContainers:
  - name: proxy
    resources:
      requests: {cpu: 100m, memory: 128Mi}
    restartPolicy: Always
  nodeName: ip-10-0-1-12
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: storefront-5d4f8c7b9-q2
  namespace: shop
  ownerReferences:
  - {kind: ReplicaSet, name: storefront-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '2', memory: 4Gi}
  initContainers:
  - name: proxy
    resources:
      requests: {cpu: 100m, memory: 128Mi}
    restartPolicy: Always
  nodeName: ip-10-0-1-13
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: postgres-0
  namespace: shop
  ownerReferences:
  - {kind: StatefulSet, name: postgres, controller: true}
spec:
  containers:
  - name: postgres
    resources:
      requests: {cpu: '4', memory: 16Gi}
  nodeName: ip-10-0-2-22
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-postgres-0, namespace: shop}
spec:
  resources:
    requests: {storage: 1Mi}
  storageClassName: gp3
status:
  phase: Bound
  capacity: {storage: 200Gi}
---
apiVersion: v1
kind: Service
metadata: {name: storefront, namespace: shop}
spec: {type: LoadBalancer}
status: {loadBalancer: {ingress: [{hostname: storefront.elb.example}]}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: invoices-29460960
  namespace: shop
  ownerReferences:
  - {kind: CronJob, name: invoices, controller: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: invoices-29460960-b7x2m
  namespace: shop
  ownerReferences:
  - {kind: Job, name: invoices-29460960, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: 500m, memory: 512Mi}
  nodeName: ip-10-0-2-21
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnailer-5d4f8c7b9-x0
  namespace: shop
  ownerReferences:
  - {kind: ReplicaSet, name: thumbnailer-5d4f8c7b9, controller: true}
  labels: {pod-template-hash: 5d4f8c7b9}
spec:
  containers:
  - name: resize
    resources:
      requests: {cpu: 100m, memory: 1Mi}
      limits: {memory: 20Mi}
  nodeName: ip-10-0-2-21
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'False'}
  containerStatuses:
  - name: resize
    ready: false
    restartCount: 7
    state:
      waiting: {reason: CrashLoopBackOff}
    lastState:
      terminated: {reason: OOMKilled, exitCode: 137, finishedAt: '2026-01-06T10:15:00Z', containerID: 'cri-o://resize-7'}
---
apiVersion: v1
kind: Pod
metadata:
  name: index-0
  namespace: search
  ownerReferences:
  - {kind: StatefulSet, name: index, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '8', memory: 24Gi}
  nodeName: ip-10-0-2-22
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: gateway-0
  namespace: payments
  ownerReferences:
  - {kind: StatefulSet, name: gateway, controller: true}
spec:
  containers:
  - name: app
    resources:
      requests: {cpu: '5', memory: 8Gi}
  nodeName: ip-10-0-2-21
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: storefront}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {team: storefront}
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels: {team: payments}
