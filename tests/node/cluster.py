"""A whole Kubernetes cluster of one node. It is the management cluster, and also that cluster's one guest."""

import json
import subprocess
from pathlib import Path

from tests.node import downloads, sandbox
from tests.node.images import BUSYBOX
from tests.support.crds import crd
from tests.support.kube import ADMIN_TOKEN, ApiServer, Etcd
from tests.support.processes import Process, eventually
from tests.support.programs import program
from tests.support.scheduler import Scheduler

NODE = "node-1"
KUBELET_ROOT = Path("/var/lib/kubelet")
INODES = 20_000

_SOCKET = "/run/containerd/containerd.sock"
_CONTAINERD = """
version = 2
# These would look for kernel modules and devices.
disabled_plugins = [
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.conf_dir = "{networks}"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "providerID": f"aws:///{NODE}",
    "resolvConf": "",
    "failSwapOn": False,
    # These four keep the kubelet from managing the machine.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    # A soft threshold lets the evicted pod live on for a while, so that no poll can miss the shortage.
    "evictionHard": {"nodefs.inodesFree": "5%"},
    "evictionSoft": {"nodefs.inodesFree": "30%"},
    "evictionSoftGracePeriod": {"nodefs.inodesFree": "2s"},
    "evictionMaxPodGracePeriod": 20,
    "evictionPressureTransitionPeriod": "1s",
    "volumeStatsAggPeriod": "1s",
}


class _ServiceApiServer(ApiServer):
    """It listens where a Service would lead, since no kube-proxy runs, and it can reach the kubelet."""

    def __init__(self, folder, etcd, service, port):
        self._service, self._service_port = service, port
        super().__init__(folder / service, etcd, "cluster")

    def start(self):
        self.port = self._service_port
        self.url = f"https://127.0.0.1:{self.port}"
        serving, client = self.folder / "service.pem", self.folder / "client.pem"
        self.ca.issue_cert(self._service).private_key_and_cert_chain_pem.write_to_path(serving)
        identity = self.ca.issue_cert("api.test", common_name="api", organization_name="system:masters")
        identity.private_key_and_cert_chain_pem.write_to_path(client)
        # The controllers run here, so no admission plugin need be off.
        self.arguments = [each for each in self.arguments if not each.startswith("--disable-admission")]
        self.arguments += [
            "--bind-address=0.0.0.0",
            f"--secure-port={self.port}",
            f"--tls-sni-cert-key={serving},{serving}:{self._service}",
            f"--kubelet-client-certificate={client}",
            f"--kubelet-client-key={client}",
            "--kubelet-preferred-address-types=InternalIP",
        ]
        super().start()


class Cluster:
    def __init__(self, folder, stack):
        """Its processes end with `stack`, and its containers with the sandbox."""
        assert sandbox.is_inside(), "run these tests with `make test-node`"
        self.folder, self._stack = folder, stack
        etcd = stack.enter_context(Etcd(folder))
        self.management = stack.enter_context(
            _ServiceApiServer(folder, etcd, sandbox.API_SERVICE_ADDRESS, 443)
        ).wait_ready()
        self.guest = stack.enter_context(_ServiceApiServer(folder, etcd, sandbox.GUEST_SERVICE, 6443))
        self.kubeconfig = folder / "admin.kubeconfig"
        self.kubeconfig.write_text(self.management.kubeconfig(ADMIN_TOKEN))
        self.management.apply(*map(crd, ("HostedCluster", "NodePool", "NodeClaim")))
        stack.enter_context(Scheduler(self.management))
        self._start(
            *(program("kube-controller-manager"), f"--kubeconfig={self.kubeconfig}"),
            *("--leader-elect=false", "--secure-port=0", f"--root-ca-file={self.management.folder}/ca.pem"),
        )
        self._start_containerd()
        self._start_kubelet()

    def load(self, archive):
        downloads.run_tool("ctr", f"--address={_SOCKET}", "--namespace=k8s.io", "images", "import", archive)

    def kubectl(self, *arguments, **options):
        command = [
            program("kubectl"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.folder}/kubectl",
        ]
        return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=120, **options)

    def node(self):
        return self.management.request("GET", f"/api/v1/nodes/{NODE}")

    def _start(self, *arguments, **options):
        log = self.folder / f"{Path(arguments[0]).name}.log"
        self._stack.enter_context(Process(arguments, log, **options))

    def _start_containerd(self):
        networks, config = self.folder / "cni", self.folder / "containerd.toml"
        networks.mkdir()
        # This makes the node ready. No plugin runs, because every pod uses the node's network.
        loopback = {"cniVersion": "0.3.1", "name": "lo", "type": "loopback"}
        (networks / "loopback.conf").write_text(json.dumps(loopback))
        config.write_text(_CONTAINERD.format(pause=BUSYBOX, networks=networks))
        self._start(downloads.tool("containerd"), f"--config={config}", env=downloads.environment())
        eventually(Path(_SOCKET).exists)

    def _start_kubelet(self):
        KUBELET_ROOT.mkdir()
        sandbox.mount_tmpfs(KUBELET_ROOT, f"size=256m,nr_inodes={INODES}")
        sandbox.mount("--make-shared", KUBELET_ROOT)
        clients, config = self.folder / "kubelet-clients.pem", self.folder / "kubelet.json"
        clients.write_bytes(self.management.ca.cert_pem.bytes() + self.guest.ca.cert_pem.bytes())
        config.write_text(json.dumps(_KUBELET | {"authentication": {"x509": {"clientCAFile": str(clients)}}}))
        self._start(
            *(program("kubelet"), f"--config={config}", f"--kubeconfig={self.kubeconfig}"),
            *(f"--hostname-override={NODE}", f"--node-ip={sandbox.NODE_ADDRESS}"),
        )
        eventually(lambda: conditions(self.node())["Ready"] == "True", timeout=90)


def conditions(item):
    return {condition["type"]: condition["status"] for condition in item["status"]["conditions"]}
