"""`--tls-cert` and `--tls-key`."""

import ssl
from pathlib import Path

from exporter.errors import InputError
from exporter.service.watched_files import WatchedFiles


class Certificate(WatchedFiles):
    """The server's TLS context. Every handshake fails until its files have been loaded."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        super().__init__("TLS certificate", certificate, key)

    def _load(self, _content: bytes) -> None:
        certificate, key = self._paths  # The ssl module loads from paths only.
        # A scratch context goes first: a certificate that does not match its key would spoil the live one.
        for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
            try:
                context.load_cert_chain(certificate, key, password="")
            except ssl.SSLError as error:
                cause = error.reason or "not unencrypted PEM"
                raise InputError(
                    f"{certificate} and {key} are not a certificate and its key: {cause}"
                ) from None
