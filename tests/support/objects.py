"""Builders of Kubernetes objects that a real API server accepts, also with the real CRDs."""

import uuid

HYPERSHIFT = "hypershift.openshift.io/v1beta1"
POOL_LABEL = "hypershift.openshift.io/nodePool"
_RELEASE = {"image": "registry.example/release:4.20"}
_ROLES = "controlPlaneOperator imageRegistry ingress kubeCloudController network nodePoolManagement storage"
_ROLE = "arn:aws:iam::123456789012:role/example"


def cluster_id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def _object(api_version, kind, name, namespace=None, *, metadata=None, **fields):
    where = {"namespace": namespace} if namespace else {}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, **where, **(metadata or {})},
        **fields,
    }


def hosted_cluster(
    name="c1",
    namespace="clusters",
    *,
    status_vcpus=None,
    karpenter=False,
    platform="AWS",
    id=None,
    **metadata,
):
    spec = {
        "clusterID": id or cluster_id(name),
        "infraID": f"{name}-infra",
        "platform": {"type": platform},
        "release": _RELEASE,
        "pullSecret": {"name": "pull-secret"},
        "etcd": {"managementType": "Managed", "managed": {"storage": {"type": "PersistentVolume"}}},
        "networking": {},
        "services": [
            {"service": service, "servicePublishingStrategy": {"type": "Route"}}
            for service in ("APIServer", "OAuthServer", "Konnectivity", "Ignition")
        ],
    }
    if platform == "AWS":
        spec["platform"]["aws"] = {
            "region": "us-east-1",
            "rolesRef": {f"{role}ARN": _ROLE for role in _ROLES.split()},
        }
    if karpenter:
        config = {"name": "Karpenter", "karpenter": {"platform": "AWS", "aws": {"roleARN": _ROLE}}}
        spec["autoNode"] = {"provisionerConfig": config}
    status = {"kubeconfig": {"name": f"{name}-admin-kubeconfig"}}
    if status_vcpus is not None:
        status["autoNode"] = {"vcpus": status_vcpus}
    return _object(HYPERSHIFT, "HostedCluster", name, namespace, metadata=metadata, spec=spec, status=status)


def node_pool(
    name="workers",
    cluster="c1",
    namespace="clusters",
    *,
    replicas=2,
    size="m5.xlarge",
    platform=None,
    **metadata,
):
    aws = {"type": "AWS", "aws": {"instanceType": size, "subnet": {"id": "subnet-0123456789abcdef0"}}}
    spec = {
        "clusterName": cluster,
        "platform": platform or aws,
        "release": _RELEASE,
        "management": {"upgradeType": "Replace"},
    }
    return _object(
        HYPERSHIFT, "NodePool", name, namespace, metadata=metadata, spec=spec, status={"replicas": replicas}
    )


def size_config(data):
    return _object("v1", "ConfigMap", "rosa-cpus-instance-types-config", "hypershift", data=data)


def node(name, cpu=4, *, pool=None, ready=True, cordoned=False, provider_id=None, labels=None, devices=None):
    labels = {**(labels or {}), **({POOL_LABEL: pool} if pool else {})}
    return _object(
        "v1",
        "Node",
        name,
        metadata={"labels": labels},
        spec={"providerID": provider_id or f"aws:///{name}", "unschedulable": cordoned},
        status={
            "capacity": {"cpu": str(cpu), **(devices or {})},
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    )


def nvidia(text):
    """Labels or resources from "gpu.count=2 gpu.replicas=4"."""
    return dict(f"nvidia.com/{pair}".split("=") for pair in text.split())


def node_claim(name, cpu=4, *, node=None, provider_id=None, **metadata):
    status = {} if cpu is None else {"capacity": {"cpu": str(cpu)}}
    if node:
        status |= {"nodeName": node, "providerID": provider_id or f"aws:///{node}"}
    spec = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [],
    }
    return _object("karpenter.sh/v1", "NodeClaim", name, metadata=metadata, spec=spec, status=status)


def karpenter_node(name, cpu=4):
    """A Node and its claim."""
    return [node(name, cpu), node_claim(f"claim-{name}", cpu, node=name)]


def container(name="app", requests=None, limits=None, *, sidecar=False):
    # The API server wants a limit equal to the request of an extended resource.
    limits = {**{key: value for key, value in (requests or {}).items() if "/" in key}, **(limits or {})}
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    restart = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "image": "registry.example/app", "resources": resources, **restart}


def owned_by(kind, name):
    owner = {
        "apiVersion": "example.test/v1",
        "kind": kind,
        "name": name,
        "uid": cluster_id(name),
        "controller": True,
    }
    return {"ownerReferences": [owner]}


def of_deployment(name):
    return {**owned_by("ReplicaSet", f"{name}-5d4f8c7b9"), "labels": {"pod-template-hash": "5d4f8c7b9"}}


def pod(
    name, *containers, namespace="default", init=(), node="node-1", metadata=None, spec=None, status=None
):
    spec = {"containers": list(containers or [container()]), **(spec or {})}
    if init:
        spec["initContainers"] = list(init)
    if node:
        spec["nodeName"] = node
    running = (
        {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        if node
        else {"phase": "Pending"}
    )
    return _object(
        "v1", "Pod", name, namespace, metadata=metadata, spec=spec, status=running | (status or {})
    )


def oom_status(name, finished_at, *, run=1, field="lastState", reason="OOMKilled"):
    death = {
        "reason": reason,
        "exitCode": 137,
        "finishedAt": finished_at,
        "containerID": f"cri-o://{name}-{run}",
    }
    states = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, field: {"terminated": death}}
    return {"name": name, "image": "app", "imageID": "", "ready": False, "restartCount": run, **states}


def evicted(message):
    return {"phase": "Failed", "reason": "Evicted", "message": message, "conditions": []}


def job(name, namespace="default", *, metadata=None):
    template = {"spec": {"restartPolicy": "Never", "containers": [container()]}}
    return _object("batch/v1", "Job", name, namespace, metadata=metadata, spec={"template": template})


def virtual_machine_instance(name, namespace="default"):
    metadata = owned_by("VirtualMachine", name)
    return _object("kubevirt.io/v1", "VirtualMachineInstance", name, namespace, metadata=metadata)


def volume_claim(name, size, storage_class=None, namespace="default", *, phase="Bound"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    if storage_class is not None:
        spec["storageClassName"] = storage_class
    status = {"phase": phase, "capacity": {"storage": size}}
    return _object("v1", "PersistentVolumeClaim", name, namespace, spec=spec, status=status)


def service(name, namespace="default", *, type="LoadBalancer", ips=("192.0.2.1",), annotations=None):
    return _object(
        "v1",
        "Service",
        name,
        namespace,
        metadata={"annotations": annotations or {}},
        spec={"type": type, "ports": [{"port": 443}]},
        status={"loadBalancer": {"ingress": [{"ip": ip} for ip in ips]}},
    )


def namespace(name, **labels):
    return _object("v1", "Namespace", name, metadata={"labels": labels})


def resource_claim(name, *devices, namespace="default", requests=None, node="node-1", metadata=None):
    """A device is the name of an NVIDIA GPU, or the fields in which it differs. With none it is not allocated."""
    requests = requests or [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}]
    usual = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": "pool"}
    results = [usual | ({"device": device} if isinstance(device, str) else device) for device in devices]
    allocation = {"devices": {"results": results}}
    if node:
        field = {"key": "metadata.name", "operator": "In", "values": [node]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [field]}]}
    fields = {"spec": {"devices": {"requests": requests}}}
    if devices:
        fields["status"] = {"allocation": allocation}
    return _object("resource.k8s.io/v1", "ResourceClaim", name, namespace, metadata=metadata, **fields)


def using_claim(name):
    """The part of a pod's spec."""
    return {"resourceClaims": [{"name": "devices", "resourceClaimName": name}]}


def secret(name, namespace, **values):
    return _object("v1", "Secret", name, namespace, stringData=values)
