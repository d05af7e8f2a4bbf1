# The management cluster. Objects keep only the fields that the exporter reads.
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: acme-prod, namespace: acme, creationTimestamp: '2026-01-05T09:00:00Z'}
spec:
  clusterID: 00000000-0000-4000-8000-000000000001
  platform: {type: AWS, aws: {region: us-east-1}}
  autoNode:
    provisionerConfig: {name: Karpenter}
status:
  autoNode: {vcpus: 24}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: acme-prod-workers, namespace: acme}
spec:
  clusterName: acme-prod
  platform:
    type: AWS
    aws: {instanceType: m5.xlarge}
status: {replicas: 3}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: acme-ml, namespace: acme, creationTimestamp: '2026-01-05T09:00:00Z'}
spec:
  clusterID: 00000000-0000-4000-8000-000000000002
  platform: {type: AWS, aws: {region: us-east-1}}
  autoNode:
    provisionerConfig: {name: Karpenter}
status:
  autoNode: {vcpus: 8}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: acme-ml-workers, namespace: acme}
spec:
  clusterName: acme-ml
  platform:
    type: AWS
    aws: {instanceType: m5.xlarge}
status: {replicas: 2}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: globex-web, namespace: globex, creationTimestamp: '2026-01-05T09:00:00Z'}
spec:
  clusterID: 00000000-0000-4000-8000-000000000003
  platform: {type: AWS, aws: {region: eu-west-1}}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: globex-web-workers, namespace: globex}
spec:
  clusterName: globex-web
  platform:
    type: AWS
    aws: {instanceType: m6i.2xlarge}
status: {replicas: 2}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: globex-lab, namespace: globex, creationTimestamp: '2026-01-05T09:00:00Z'}
spec:
  clusterID: 00000000-0000-4000-8000-000000000004
  platform: {type: AWS, aws: {region: eu-west-1}}
  autoNode:
    provisionerConfig: {name: Karpenter}
status:
  autoNode: {vcpus: 8}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: globex-lab-preview, namespace: globex}
spec:
  clusterName: globex-lab
  platform:
    type: AWS
    aws: {instanceType: z9.preview}
status: {replicas: 2}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: initech-virt, namespace: initech, creationTimestamp: '2026-01-05T09:00:00Z'}
spec:
  clusterID: 00000000-0000-4000-8000-000000000005
  platform: {type: KubeVirt}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata: {name: initech-virt-workers, namespace: initech}
spec:
  clusterName: initech-virt
  platform:
    type: KubeVirt
    kubevirt:
      compute: {cores: 4, memory: 16Gi}
status: {replicas: 3}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rosa-cpus-instance-types-config, namespace: hypershift}
data: {u-6tb1.metal: '448'}
