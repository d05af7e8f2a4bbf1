"""A real API server whose audit log says who each request came from, and the two clients that are compared on it."""

import asyncio
import json
import os
import subprocess
import uuid

import trustme

from exporter.errors import InputError
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.credentials.management import management_endpoint
from tests.support.kube import ApiServer
from tests.support.processes import eventually
from tests.support.programs import program

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "nonResourceURLs": ["/version*"]}],
}


class Refusal(str):
    """What a client said when it gave up."""


class Witness(ApiServer):
    """As chained.test it shows a certificate from an intermediate CA; as old.test, one with only a common name."""

    def __init__(self, folder, etcd):
        self._audit_log = folder / "audit.log"
        (folder / "policy.json").write_text(json.dumps(_POLICY))
        self.intermediate = trustme.CA().create_child_ca()
        self.chained = self.intermediate.issue_cert("chained.test")
        flags = [f"--audit-log-path={self._audit_log}", f"--audit-policy-file={folder / 'policy.json'}"]
        nameless = self.intermediate.issue_cert("10.0.0.1", common_name="old.test")
        for name, issued in (("chained.test", self.chained), ("old.test", nameless)):
            issued.private_key_and_cert_chain_pem.write_to_path(folder / name)
            flags.append(f"--tls-sni-cert-key={folder / name},{folder / name}:{name}")
        super().__init__(folder, etcd, "witness", flags)

    def ask_kubectl(self, kubeconfig=None, context=None):
        """The user that the server took kubectl for, or a Refusal."""
        mark = uuid.uuid4().hex
        flags = [f"--{k}={v}" for k, v in {"kubeconfig": kubeconfig, "context": context}.items() if v]
        result = subprocess.run(
            [program("kubectl"), *flags, "get", "--raw", f"/version?mark={mark}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            # With no server, kubectl would try localhost:8080. This one turns plain HTTP away.
            env=os.environ | {"KUBERNETES_MASTER": f"http://127.0.0.1:{self.port}"},
        )
        return Refusal(result.stderr) if result.returncode else self._sender_of(mark)

    def ask_exporter(self, kubeconfig=None, context=None):
        """The same for the exporter's client."""

        async def ask():
            async with Api(await management_endpoint(kubeconfig, context)) as api:
                return await self.ask(api)

        try:
            return asyncio.run(ask())
        except InputError as error:
            return Refusal(error)

    async def ask(self, api):
        mark = uuid.uuid4().hex
        try:
            await api.get("/version", {"mark": mark}, deadline=30)
        except ApiError as error:
            return Refusal(error)
        return self._sender_of(mark)

    def _sender_of(self, mark):
        def event():
            lines = self._audit_log.read_text().split("\n")[:-1]
            return [json.loads(line) for line in lines if mark in line and "ResponseComplete" in line][-1]

        found = eventually(event, interval=0.01)
        return found.get("impersonatedUser") or found["user"]
