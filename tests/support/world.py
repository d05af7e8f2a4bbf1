"""A management cluster and a guest."""

import base64
import contextlib
import json

from exporter.model.times import format_time
from tests.support import objects
from tests.support.crds import crd
from tests.support.kube import ADMIN_TOKEN, ApiServer, Etcd


class World:
    def __init__(self, folder, *, real_crds=True, guest_flags=()):
        self.folder = folder
        with contextlib.ExitStack() as stack:
            self.etcd = stack.enter_context(Etcd(folder))
            self.management = stack.enter_context(ApiServer(folder, self.etcd, "management"))
            self.guest = stack.enter_context(ApiServer(folder, self.etcd, "guest", guest_flags))
            kinds = ("HostedCluster", "NodePool", "VirtualMachineInstance")
            self.management.wait_ready().apply(*(crd(kind, real=real_crds) for kind in kinds))
            self.guest.wait_ready().apply(crd("NodeClaim", real=real_crds))
            self._stack = stack.pop_all()
        self.kubeconfig = self.write_kubeconfig("admin", ADMIN_TOKEN)

    def write_kubeconfig(self, name, token, server=None):
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(self.management.kubeconfig(token, server=server))
        return path

    def add_cluster(self, name="c1", namespace="clusters", *, kubeconfig=None, **options):
        """A HostedCluster whose Secret leads to the one guest server, unless `kubeconfig` says otherwise."""
        cluster = objects.hosted_cluster(name, namespace, **options)
        self.set_credentials(name, kubeconfig or self.guest.kubeconfig(), namespace)
        self.management.apply(cluster)
        return cluster

    def set_credentials(self, name, kubeconfig, namespace="clusters"):
        self.management.apply(objects.secret(f"{name}-admin-kubeconfig", namespace, kubeconfig=kubeconfig))

    def backdate_clusters(self, moment):
        """An API server takes no creationTimestamp from a client, so this changes what etcd holds."""
        prefix = b"/management/hypershift.openshift.io/hostedclusters"
        first, end = (base64.b64encode(prefix + each).decode() for each in (b"/", b"0"))
        for entry in self.etcd.call("kv/range", key=first, range_end=end)["kvs"]:
            cluster = json.loads(base64.b64decode(entry["value"]))
            cluster["metadata"]["creationTimestamp"] = format_time(moment)
            value = base64.b64encode(json.dumps(cluster).encode()).decode()
            self.etcd.call("kv/put", key=entry["key"], value=value)

    def reset(self):
        self.management.reset()
        self.guest.reset()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
