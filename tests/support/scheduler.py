"""A real kube-scheduler, whose /metrics/resources is the Go implementation of pod request accounting."""

import ssl
import urllib.request

from tests.support.kube import ADMIN_TOKEN
from tests.support.processes import Process, free_port
from tests.support.programs import program


class Scheduler(Process):
    def __init__(self, server):
        folder, self._port = server.folder, free_port()
        (folder / "scheduler.kubeconfig").write_text(server.kubeconfig(ADMIN_TOKEN))
        self._tls = ssl.create_default_context(cafile=folder / "ca.pem")
        options = {
            "kubeconfig": folder / "scheduler.kubeconfig",
            "leader-elect": "false",
            "bind-address": "127.0.0.1",
            "secure-port": self._port,
            "tls-cert-file": folder / "cert.pem",
            "tls-private-key-file": folder / "key.pem",
            "authorization-always-allow-paths": "/metrics/resources,/readyz",
        }
        arguments = [f"--{option}={value}" for option, value in options.items()]
        super().__init__([program("kube-scheduler"), *arguments], folder / "scheduler.log")

    def get(self, path, headers=None):
        request = urllib.request.Request(f"https://127.0.0.1:{self._port}{path}", headers=headers or {})
        with urllib.request.urlopen(request, context=self._tls, timeout=60) as reply:
            return reply.read()
