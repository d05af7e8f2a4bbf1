"""A real OpenID Connect provider on loopback: npm's oidc-provider, installed on first use."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from joserfc.jwk import RSAKey

from tests.support.processes import Process, eventually, free_port
from tests.support.programs import cached, fetch

PACKAGES = ("nodejs=24.16.0", "oauth2-proxy=7.15.1")
CLIENT_ID, CLIENT_SECRET = "billing", "client-s3cr3t"
_HERE = Path(__file__).parent


def _install(folder):
    for name in ("package.json", "package-lock.json"):
        shutil.copy(_HERE / name, folder)
    programs = fetch(PACKAGES)
    command = [programs / "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True)


def _node_modules():
    return cached("oidc-provider", (_HERE / "package-lock.json").read_text(), _install) / "node_modules"


def new_keys():
    return [RSAKey.generate_key(2048, auto_kid=True).as_dict(private=True)]


class Provider(Process):
    """Whoever types a name of `groups` is that user. A browser sees it as another site than 127.0.0.1."""

    def __init__(self, folder, authority, redirect_uris, groups):
        port, certificate = free_port(), authority.issue_cert("localhost")
        self.url = f"https://localhost:{port}"
        self._file, self._issued = folder / "provider.json", folder / "issued.jsonl"
        self._issued.touch()
        self._groups = groups
        self._settings = {
            "issuer": self.url,
            "tls": {
                "cert": certificate.cert_chain_pems[0].bytes().decode(),
                "key": certificate.private_key_pem.bytes().decode(),
            },
            "client": {
                "client_id": CLIENT_ID,
                "client_secret": CLIENT_SECRET,
                "redirect_uris": redirect_uris,
            },
            "issuedFile": str(self._issued),
            "keys": new_keys(),
        }
        self.reset()
        # Node.js looks for a module's imports beside it.
        (folder / "node_modules").symlink_to(_node_modules())
        script = shutil.copy(_HERE / "server.mjs", folder)
        super().__init__([fetch(PACKAGES) / "node", script, self._file], folder / "provider.log")
        try:
            eventually(lambda: socket.create_connection(("127.0.0.1", port)).close())
        except OSError:
            self.kill()
            raise

    def change(self, **settings):
        """From the next request on: its `keys` or `groups`, the `lifetime` of access tokens, or whether it `isDown`."""
        self._settings |= settings
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(self._settings))
        draft.replace(self._file)

    def reset(self):
        self.change(groups=self._groups, lifetime=3600, isDown=False)

    @property
    def issued(self):
        """Each answer of the token endpoint, with the code and the verifier that it was given for."""
        return [json.loads(line) for line in self._issued.read_text().split("\n")[:-1]]
