"""The node's images, built without a registry."""

import shutil
from pathlib import Path

from tests.node import downloads

EXPORTER = "localhost/hypershift-exporter"
BUSYBOX = "localhost/busybox:test"
_BASE = "localhost/python:test"


class Builder:
    def __init__(self):
        self._folder = Path("/var/lib/builder")
        self._folder.mkdir()
        self._policy = self._folder / "policy.json"
        self._policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        (self._folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /mnt\n")
        (self._folder / "containers.conf").write_text(
            f'[network]\nnetwork_config_dir = "{self._folder}/cni"\n'
        )
        self._from_files(_BASE, downloads.base_files(), "/", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin")

    def busybox(self):
        """It sleeps, so it also serves as the pause image."""
        sleep = '--entrypoint=["/bin/busybox", "sleep", "86400"]'
        self._from_files(BUSYBOX, downloads.tool("busybox"), "/bin/busybox", "--env=PATH=/bin", sleep)
        return self._archive(BUSYBOX)

    def exporter(self, source, tag):
        """The Dockerfile in `source`, as it is. Its pip finds the pinned wheels in a folder."""
        self._buildah(
            *("build", "--isolation=chroot", "--pull-never", f"--signature-policy={self._policy}"),
            f"--volume={downloads.wheels(source)}:/mnt:ro",
            f"--volume={self._folder / 'pip.conf'}:/etc/pip.conf:ro",
            *(f"--build-arg=BASE={_BASE}", f"--tag={EXPORTER}:{tag}", source),
        )
        return self._archive(f"{EXPORTER}:{tag}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self._folder)

    def _from_files(self, image, source, destination, *settings):
        container = self._buildah("from", f"--signature-policy={self._policy}", "scratch")
        self._buildah("copy", container, source, destination)
        self._buildah("config", *settings, container)
        self._buildah("commit", "--rm", f"--signature-policy={self._policy}", container, image)

    def _archive(self, image):
        path = self._folder / "image.tar"
        path.unlink(missing_ok=True)
        self._buildah("push", f"--signature-policy={self._policy}", image, f"docker-archive:{path}:{image}")
        return path

    def _buildah(self, *arguments):
        storage = ("--storage-driver=vfs", f"--root={self._folder}/root", f"--runroot={self._folder}/run")
        places = {"TMPDIR": self._folder, "CONTAINERS_CONF": self._folder / "containers.conf"}
        return downloads.run_tool("buildah", *storage, *arguments, **places)
