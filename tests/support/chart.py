"""The real Helm, and the part of a kubelet that turns a pod into a process."""

import base64
import json
import os
import ssl
import subprocess
import sys

import yaml

from tests.support.alerts.rules import GROUPS, ROOT
from tests.support.kube import ADMIN_TOKEN
from tests.support.processes import COMMAND
from tests.support.programs import program

CHART = ROOT / "deploy/chart"
RELEASE = "hypershift-exporter"
NAMESPACE = "metering"
POSTGRES = {"postgresql": {"secretName": "ledger"}}
OIDC = {
    "issuer": "https://idp.example",
    "clientId": "billing",
    "staffGroups": ["sre"],
    "proxy": {"secretName": "oidc"},
}
ROUTABLE_GROUPS = [
    group
    | {
        "rules": [
            rule | {"labels": rule["labels"] | {"namespace": NAMESPACE}} if "alert" in rule else rule
            for rule in group["rules"]
        ]
    }
    for group in GROUPS
]


def helm(folder, *arguments, values=None):
    """Helm's caches and settings stay in `folder`."""
    if values is not None:
        (folder / "values.json").write_text(json.dumps(values))
        arguments = (*arguments, "--values", folder / "values.json")
    return subprocess.run(
        [program("helm"), "--namespace", NAMESPACE, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={"HOME": str(folder), "PATH": os.environ["PATH"]},
    )


def render(folder, *flags, chart=CHART, release=RELEASE, **values):
    result = helm(folder, "template", release, chart, *flags, values=values)
    assert result.returncode == 0, result.stderr
    items = [item for item in yaml.load_all(result.stdout, yaml.CSafeLoader) if item]
    for secret in of_kind("Secret", items):
        secret.pop("data", None)  # A self-signed certificate differs each time.
    return items


def of_kind(kind, items):
    return [item for item in items if item["kind"] == kind]


def with_console(**settings):
    return {"ledger": POSTGRES, "console": {"enabled": True} | settings}


def of_console(items):
    return [item for item in items if item["metadata"]["name"] == f"{RELEASE}-console"]


def pod_of(items):
    [deployment] = of_kind("Deployment", items)
    return deployment["spec"]["template"]


def job_pod_of(cron_job):
    return cron_job["spec"]["jobTemplate"]["spec"]["template"]


def container_of(items):
    return pod_of(items)["spec"]["containers"][0]


def environment_of(items):
    """Each variable's value or source, with the exporter's prefix left out."""
    return {
        variable["name"].removeprefix("HYPERSHIFT_EXPORTER_"): variable.get(
            "value", variable.get("valueFrom")
        )
        for variable in container_of(items)["env"]
    }


def secret_data(server, name):
    data = server.request("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


class PodProcess:
    """A workload's container, with its volumes as folders and its ServiceAccount's token in a kubeconfig."""

    def __init__(self, world, workload, folder):
        spec = (workload["spec"].get("template") or job_pod_of(workload))["spec"]
        [self.container] = spec["containers"]
        self._server = world.management
        self._volumes = {volume["name"]: volume for volume in spec["volumes"]}
        self._folder = folder / workload["metadata"]["name"]
        self.sync_volumes()
        self.env = {variable["name"]: self._value(variable) for variable in self.container["env"]}
        if spec.get("automountServiceAccountToken", True):
            account = spec["serviceAccountName"]
            self.env["KUBECONFIG"] = str(
                world.write_kubeconfig(account, self._server.token(NAMESPACE, account))
            )

    def sync_volumes(self):
        self._mounts = {
            mount["mountPath"]: self._mount(self._volumes[mount["name"]], self._folder)
            for mount in self.container["volumeMounts"]
        }

    def start(self, start_exporter, subcommand="serve", **options):
        """The chart's arguments, but on a free loopback port. Requests go as a cluster administrator's."""
        command, *arguments = self.container["args"]
        assert command == subcommand
        arguments.remove(f"--listen=:{self.container['ports'][0]['containerPort']}")
        flags = [
            flag + sign + self._on_host(value) for flag, sign, value in (a.partition("=") for a in arguments)
        ]
        process = start_exporter(*flags, env=os.environ | self.env, **options)
        process.token = ADMIN_TOKEN
        if tls := self._mounts.get("/etc/hypershift-exporter/tls"):
            process.url = f"https://{process.address}"
            process.trust = ssl.create_default_context(cafile=tls / "ca.crt")
        return process

    def run(self):
        """A job, to its end. The image's `python` is that of the exporter's environment."""
        program, *command = self.container.get("command") or [None]
        command = [{"python": sys.executable}[program], *command] if program else COMMAND
        assert not any("$(" in str(word) for word in command), "a kubelet would expand it"
        return subprocess.run(
            [*command, *map(self._on_host, self.container["args"])],
            capture_output=True,
            text=True,
            env=os.environ | self.env,
        )

    def _mount(self, volume, folder):
        claim = volume.get("persistentVolumeClaim")
        path = folder.parent / "claims" / claim["claimName"] if claim else folder / volume["name"]
        path.mkdir(parents=True, exist_ok=True)
        if secret := volume.get("secret"):
            data = secret_data(self._server, secret["secretName"])
        elif config := volume.get("configMap"):
            named = f"/api/v1/namespaces/{NAMESPACE}/configmaps?fieldSelector=metadata.name={config['name']}"
            found = self._server.items(named)
            if not found:
                assert config.get("optional"), "a kubelet would not start the pod"
                return path
            data = found[0]["data"]
        else:
            return path
        for item in (secret or config).get("items") or [{"key": key, "path": key} for key in data]:
            (path / item["path"]).write_text(data[item["key"]])
        return path

    def _value(self, variable):
        if "value" in variable:
            return self._on_host(variable["value"])
        if "resourceFieldRef" in variable["valueFrom"]:
            return self.container["resources"]["limits"]["memory"]
        reference = variable["valueFrom"]["secretKeyRef"]
        return secret_data(self._server, reference["name"])[reference["key"]]

    def _on_host(self, value):
        """A path that is on no volume is a KeyError."""
        if not value.startswith("/"):
            return value
        folder, _, name = value.rpartition("/")
        return str(self._mounts[folder] / name)


class Release:
    """The chart in the world's management cluster."""

    def __init__(self, world, folder):
        self._world, self._folder = world, folder

    def helm(self, *arguments, values=None):
        result = helm(self._folder, "--kubeconfig", self._world.kubeconfig, *arguments, values=values)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self, **values):
        return self.helm("upgrade", "--install", RELEASE, CHART, values=values)

    def items(self, group, plural):
        return self._world.management.items(f"/apis/{group}/namespaces/{NAMESPACE}/{plural}")

    def pods(self):
        return [
            PodProcess(self._world, deployment, self._folder)
            for deployment in self.items("apps/v1", "deployments")
            for _ in range(deployment["spec"]["replicas"])
        ]

    def jobs(self):
        found = (PodProcess(self._world, job, self._folder) for job in self.items("batch/v1", "cronjobs"))
        return {job.container["name"]: job for job in found}

    def may(self, verb, resource, namespace="", name="", group="", account=RELEASE):
        resource, _, subresource = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        spec = {
            "user": f"system:serviceaccount:{NAMESPACE}:{account}",
            "resourceAttributes": asked | {"namespace": namespace, "name": name},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self._world.management.request("POST", path, {"spec": spec})["status"]["allowed"]
