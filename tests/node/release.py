"""The chart, installed with Helm, and its pod on the node."""

import ssl

from tests.node.images import EXPORTER
from tests.support.chart import NAMESPACE, RELEASE, helm, secret_data
from tests.support.exporter import Exporter
from tests.support.kube import ADMIN_TOKEN

# The node has no network plugin. This is the only change to what the chart renders.
_USE_NODE_NETWORK = r"s/^\( *\)enableServiceLinks:.*/&\n\1hostNetwork: true/"


class RunningRelease:
    token = ADMIN_TOKEN
    get, scrape, expect = Exporter.get, Exporter.scrape, Exporter.expect

    def __init__(self, cluster):
        self._cluster = cluster

    def install(self, chart, tag, **values):
        """Install or upgrade, and wait until the kubelet finds the pod ready."""
        self._helm(
            *("upgrade", "--install", "--create-namespace", "--wait", "--timeout=2m", RELEASE, chart),
            *("--post-renderer=sed", f"--post-renderer-args={_USE_NODE_NETWORK}"),
            values={"image": {"repository": EXPORTER, "tag": tag, "pullPolicy": "Never"}, **values},
        )
        self.url, self.trust = "http://127.0.0.1:8080", None
        for volume in self.pod["spec"]["volumes"]:
            if volume["name"] == "tls":
                authority = secret_data(self._cluster.management, volume["secret"]["secretName"])["ca.crt"]
                self.url, self.trust = "https://127.0.0.1:8080", ssl.create_default_context(cadata=authority)

    def uninstall(self):
        self._helm("uninstall", "--ignore-not-found", "--wait", "--cascade=foreground", RELEASE)
        self._kubectl("delete", "persistentvolumeclaims", "--all")

    @property
    def pod(self):
        [pod] = self._cluster.management.items(f"/api/v1/namespaces/{NAMESPACE}/pods")
        return pod

    @property
    def log(self):
        return self._kubectl("logs", f"deployment/{RELEASE}").stdout

    def execute(self, *command, stdin=""):
        return self._kubectl("exec", "--stdin", f"deployment/{RELEASE}", "--", *command, input=stdin)

    def command(self, *arguments, stdin=""):
        """What `hypershift-exporter` prints in the pod."""
        result = self.execute("hypershift-exporter", *arguments, stdin=stdin)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def _kubectl(self, *arguments, **options):
        return self._cluster.kubectl(f"--namespace={NAMESPACE}", *arguments, **options)

    def _helm(self, *arguments, values=None):
        result = helm(
            self._cluster.folder, f"--kubeconfig={self._cluster.kubeconfig}", *arguments, values=values
        )
        assert result.returncode == 0, result.stderr + self._kubectl("describe", "pods").stdout + self.log
