"""Realistic objects in bulk."""

import base64
import json

from tests.support import objects

_SERIAL, _DEPLOYMENT = "777777", "888888"
_TRANSACTION = 100
SHAPES = [("100m", "128Mi"), ("250m", "512Mi"), ("1", "2Gi"), ("50m", "64Mi"), ("1500m", "3Gi")]


def realistic_pod(name, owner, shape=0, *, ready=True):
    """About 8 kB as the API server returns it, with managed fields."""
    cpu, memory = SHAPES[shape % len(SHAPES)]
    app = objects.container("app", {"cpu": cpu, "memory": memory}, {"memory": memory}) | {
        "env": [{"name": f"SETTING_{number}", "value": f"value-of-setting-{number}"} for number in range(14)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/app"},
            {"name": "scratch", "mountPath": "/tmp"},
        ],
    }
    proxy = objects.container("proxy", {"cpu": "10m", "memory": "32Mi"})
    init = objects.container("migrate", {"cpu": "500m", "memory": "256Mi"})
    started = "2026-01-01T00:00:00Z"

    def running(container):
        return {
            "name": container["name"],
            "ready": True,
            "restartCount": 0,
            "image": container["image"],
            "imageID": f"{container['image']}@sha256:{'ab' * 32}",
            "containerID": f"cri-o://{'cd' * 32}",
            "state": {"running": {"startedAt": started}},
            "resources": container["resources"],
            "allocatedResources": container["resources"]["requests"],
        }

    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    labels = {
        **owner.get("labels", {}),
        "app.kubernetes.io/name": "service",
        "app.kubernetes.io/version": "1.2.3",
    }
    return objects.pod(
        name,
        app,
        proxy,
        init=[init],
        metadata={
            **owner,
            "labels": labels,
            "annotations": {"k8s.ovn.org/pod-networks": json.dumps({"x": "y" * 300})},
        },
        spec={
            "volumes": [{"name": "config", "configMap": {"name": "app"}}, {"name": "scratch", "emptyDir": {}}]
        },
        status={
            "conditions": [
                {"type": kind, "status": str(ready), "lastTransitionTime": started} for kind in conditions
            ],
            "containerStatuses": [running(app), running(proxy)],
            "podIP": "10.128.0.10",
            "startTime": started,
        },
    )


def clone_pods(world, count):
    """Put `count` pods into the management cluster, ten for each Deployment.

    The API server takes minutes to create that many, so a few go through it and their stored bytes are copied.
    """
    server, etcd = world.management, world.etcd
    prefix = "/management/pods/default/"
    templates = []
    for shape in range(len(SHAPES)):
        template = realistic_pod(f"pod-{_SERIAL}", objects.of_deployment(f"app-{_DEPLOYMENT}"), shape)
        server.apply(template)
        uid = server.request("GET", f"/api/v1/namespaces/default/pods/pod-{_SERIAL}")["metadata"]["uid"]
        [stored] = etcd.call("kv/range", key=_encode(f"{prefix}pod-{_SERIAL}".encode()))["kvs"]
        templates.append(
            base64.b64decode(stored["value"]).replace(uid.encode(), (uid[:-7] + "a" + _SERIAL).encode())
        )
        server.delete(template)

    def put(number):
        deployment = number // 10
        value = templates[deployment % len(templates)].replace(_SERIAL.encode(), b"%06d" % number)
        value = value.replace(_DEPLOYMENT.encode(), b"%06d" % deployment)
        return {"requestPut": {"key": _encode(f"{prefix}pod-{number:06}".encode()), "value": _encode(value)}}

    for start in range(0, count, _TRANSACTION):
        etcd.call(
            "kv/txn", success=[put(number) for number in range(start, min(start + _TRANSACTION, count))]
        )


def _encode(data):
    return base64.b64encode(data).decode()
