"""Replies in the shape of k8s.io/kubelet's stats/v1alpha1.Summary and of `configz`."""

GIB = 2**30


def filesystem(available=40 * GIB, capacity=100 * GIB, inodes_free=600_000, inodes=1_000_000):
    return {
        "time": "2026-01-01T00:00:00Z",
        "availableBytes": available,
        "capacityBytes": capacity,
        "usedBytes": capacity - available,
        "inodesFree": inodes_free,
        "inodes": inodes,
        "inodesUsed": inodes - inodes_free,
    }


def used(inodes):
    """As from a kubelet, all but the `used` figures describe the whole filesystem."""
    return filesystem() | {"inodesUsed": inodes, "usedBytes": inodes * 1000}


def pod_stats(name, rootfs=0, logs=0, namespace="default", **volumes):
    return {
        "podRef": {"name": name, "namespace": namespace, "uid": "0"},
        "containers": [{"name": "app", "rootfs": used(rootfs), "logs": used(logs)}],
        "volume": [{"name": volume, **used(inodes)} for volume, inodes in volumes.items()],
    }


def summary(*pods, nodefs=None, imagefs=None, containerfs=None):
    nodefs = nodefs or filesystem()
    runtime = {"imageFs": imagefs or nodefs} | ({"containerFs": containerfs} if containerfs else {})
    node = {
        "nodeName": "node-1",
        "memory": {"availableBytes": 6 * GIB, "workingSetBytes": 10 * GIB, "usageBytes": 12 * GIB},
        "fs": nodefs,
        "runtime": runtime,
        "rlimit": {"maxpid": 32768, "curproc": 768},
    }
    return {"node": node, "pods": list(pods)}


def configz(**settings):
    return {"kubeletconfig": {"maxPods": 250, **settings}}
