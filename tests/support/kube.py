"""Real kube-apiservers on a real etcd, and a small client for them. No kubelet runs, so tests write status."""

import base64
import http.client
import json
import ssl
import threading
import urllib.request

import trustme
import yaml

from tests.support.processes import Process, eventually, free_port
from tests.support.programs import program

ADMIN_TOKEN = "admin-s3cr3t"
_ADMISSION_THAT_NEEDS_CONTROLLERS = (
    "ServiceAccount,TaintNodesByCondition,RuntimeClass,StorageObjectInUseProtection"
)
_CLUSTER_SCOPED = {
    "Node",
    "NodeClaim",
    "Namespace",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
}


class KubeError(AssertionError):
    def __init__(self, status, body):
        super().__init__(f"HTTP {status}: {body[:1500]}")
        self.status = status


class Etcd(Process):
    def __init__(self, folder):
        self.data = folder / "etcd"
        self.url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        urls = {
            "listen-client": self.url,
            "advertise-client": self.url,
            "listen-peer": peer,
            "initial-advertise-peer": peer,
        }
        flags = [f"--{name}-urls={url}" for name, url in urls.items()]
        super().__init__(
            [
                program("etcd"),
                f"--data-dir={self.data}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",
                *flags,
            ],
            folder / "etcd.log",
        )

    def call(self, path, **body):
        request = urllib.request.Request(f"{self.url}/v3/{path}", json.dumps(body).encode())
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.load(response)

    def compact(self):
        revision = self.call("kv/range", key="AA==")["header"]["revision"]
        self.call("kv/compaction", revision=revision, physical=True)


class ApiServer(Process):
    def __init__(self, folder, etcd, name, flags=()):
        self.folder = folder = folder / name
        folder.mkdir(parents=True)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = trustme.CA()
        self.ca.cert_pem.write_to_path(folder / "ca.pem")
        serving = self.ca.issue_cert("127.0.0.1", "localhost")
        serving.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        serving.private_key_pem.write_to_path(folder / "key.pem")
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        self._tls = ssl.create_default_context(cafile=folder / "ca.pem")
        self._local = threading.local()
        self._namespaces = set()
        self._created = set()
        options = {
            "etcd-servers": etcd.url,
            "etcd-prefix": f"/{name}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": folder / "cert.pem",
            "tls-private-key-file": folder / "key.pem",
            "client-ca-file": folder / "ca.pem",
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://issuer.test",
            "service-account-key-file": folder / "key.pem",
            "service-account-signing-key-file": folder / "key.pem",
            "service-cluster-ip-range": "10.96.0.0/16",
            "disable-admission-plugins": _ADMISSION_THAT_NEEDS_CONTROLLERS,
        }
        arguments = [f"--{option}={value}" for option, value in options.items()]
        super().__init__([program("kube-apiserver"), *arguments, *flags], folder / "log")

    def wait_ready(self):
        eventually(lambda: self.request("GET", "/readyz"), timeout=120)
        return self

    def request(self, method, path, body=None, content_type="application/json", token=ADMIN_TOKEN):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": content_type}
        for last_attempt in (False, True):  # a kept connection dies when the server restarts
            if not hasattr(self._local, "connection"):
                self._local.connection = http.client.HTTPSConnection(
                    "127.0.0.1", self.port, timeout=70, context=self._tls
                )
            try:
                self._local.connection.request(
                    method, path, None if body is None else json.dumps(body), headers
                )
                response = self._local.connection.getresponse()
                data = response.read().decode()
                break
            except (OSError, http.client.HTTPException) as error:
                self._local.connection.close()
                if last_attempt:
                    raise ConnectionError(str(error)) from error
        if response.status >= 300:
            raise KubeError(response.status, data)
        return json.loads(data) if data.startswith("{") else data

    def apply(self, *objects):
        """Create or update each object, its namespace and its status."""
        for item in objects:
            self.ensure_namespace(item["metadata"].get("namespace"))
            path = object_path(item)
            body = (
                item
                if item["kind"] == "Node"
                else {key: value for key, value in item.items() if key != "status"}
            )
            self.request(
                "PATCH", f"{path}?fieldManager=test&force=true", body, "application/apply-patch+yaml"
            )
            if item["kind"] == "CustomResourceDefinition":
                self._wait_until_served(item["spec"])
                continue
            self._created.add(path)
            if "status" in item:
                patch = [{"op": "add", "path": "/status", "value": item["status"]}]
                self.request("PATCH", f"{path}/status", patch, "application/json-patch+json")

    def patch(self, item, changes):
        return self.request("PATCH", object_path(item), changes, "application/merge-patch+json")

    def delete(self, *objects):
        for item in objects:
            self._delete(object_path(item))

    def items(self, path):
        return self.request("GET", path)["items"]

    def ensure_namespace(self, name):
        if name and name not in self._namespaces:
            body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            self.request(
                "PATCH", f"{object_path(body)}?fieldManager=test", body, "application/apply-patch+yaml"
            )
            self._namespaces.add(name)

    def reset(self):
        """Delete all that `apply` made, except CRDs and namespaces."""
        while self._created:
            path = self._created.pop()
            left = self._delete(path)
            if left and left.get("metadata", {}).get("finalizers"):
                self.request(
                    "PATCH", path, {"metadata": {"finalizers": None}}, "application/merge-patch+json"
                )

    def account(self, name, rules, namespace=None):
        """The token of a service account that may do only what `rules` allow, everywhere or in one namespace."""
        scope, where = ("", {"namespace": namespace}) if namespace else ("Cluster", {})
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name, **where}}
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "ServiceAccount",
                "metadata": {"name": name, "namespace": "default"},
            },
            {**rbac, "kind": f"{scope}Role", "rules": rules},
            {
                **rbac,
                "kind": f"{scope}RoleBinding",
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": f"{scope}Role", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
            },
        )
        return self.token("default", name)

    def token(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def kubeconfig(self, token=None, *, server=None):
        """Without a token, an administrator's client certificate, as in HyperShift's admin kubeconfigs."""
        user = {"token": token}
        if token is None:
            client = self.ca.issue_cert("admin.test", common_name="admin", organization_name="system:masters")
            user = {
                "client-certificate-data": _base64(client.cert_chain_pems[0].bytes()),
                "client-key-data": _base64(client.private_key_pem.bytes()),
            }
        cluster = {
            "server": server or self.url,
            "certificate-authority-data": _base64(self.ca.cert_pem.bytes()),
        }
        return kubeconfig_text(cluster, user)

    def _delete(self, path):
        try:
            return self.request("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        except KubeError as error:
            if error.status != 404:
                raise

    def _wait_until_served(self, spec):
        eventually(
            lambda: self.request(
                "GET", f"/apis/{spec['group']}/{spec['versions'][-1]['name']}/{spec['names']['plural']}"
            )
        )


def kubeconfig_text(cluster, user):
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
    )


def may_read(*resources, verbs=("list", "watch")):
    """RBAC rules for `account`."""
    return [{"apiGroups": ["*"], "resources": list(resources), "verbs": list(verbs)}]


def object_path(item):
    version, kind, meta = item["apiVersion"], item["kind"], item["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    scope = "" if kind in _CLUSTER_SCOPED else f"/namespaces/{meta['namespace']}"
    plural = kind.lower().removesuffix("y") + "ies" if kind.endswith("y") else kind.lower() + "s"
    return f"{root}{scope}/{plural}/{meta['name']}"


def _base64(data):
    return base64.b64encode(data).decode()
