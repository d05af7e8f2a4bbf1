"""Runs the tests of this folder in namespaces of their own, so that the kubelet leaves the machine as it was.

python -m tests.node.sandbox [PYTEST_OPTION...]
"""

import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.node import downloads
from tests.support.alerts.rules import ROOT
from tests.support.processes import eventually
from tests.support.programs import cache_folder

NODE_ADDRESS = "192.0.2.10"  # The kubelet refuses a loopback address.
API_SERVICE_ADDRESS = "10.96.0.1"
GUEST_SERVICE = "kube-apiserver.clusters-c1.svc"

_NAMESPACES = {"net": "net", "mount": "mnt", "cgroup": "cgroup", "pid": "pid", "ipc": "ipc", "uts": "uts"}
_HIDDEN_FOLDERS = {"/run": "64m", "/var/log": "256m", "/var/lib": "6g", "/opt": "1m", "/usr/libexec": "1m"}
# The kubelet sets each of these unless it finds this value.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_CGROUPS = Path("/sys/fs/cgroup")
_CONTAINER_GROUPS = "*/k8s.io"
_MARK = Path("/run/hypershift-exporter-sandbox")


def is_inside():
    return _MARK.exists()


def mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *map(str, arguments)], check=True)


def mount_tmpfs(folder, options):
    mount("-t", "tmpfs", "-o", f"mode=755,{options}", "tmpfs", folder)


def _cover(path, text):
    private = _MARK / path.replace("/", "-")
    private.write_text(text)
    mount("--bind", private, path)


def _cgroup_hierarchies():
    """The controllers of each cgroup v1 hierarchy."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return [controllers for line in lines if (controllers := line.split(":")[1])]


def _mount_cgroups():
    """Mounted from a new cgroup namespace, each hierarchy begins at the caller's own group."""
    subprocess.run(["umount", "--no-mtab", "--recursive", _CGROUPS], check=True)
    mount_tmpfs(_CGROUPS, "size=1m")
    for controllers in _cgroup_hierarchies():
        folder = _CGROUPS / controllers.removeprefix("name=")
        folder.mkdir()
        mount(
            "-t",
            "cgroup",
            "-o",
            f"none,{controllers}" if "=" in controllers else controllers,
            "cgroup",
            folder,
        )


def _refuse_foreign_groups(_):
    if groups := list(_CGROUPS.glob(_CONTAINER_GROUPS)):
        sys.exit(
            f"the cgroup {groups[0].relative_to(_CGROUPS)} exists: containerd runs here, or a run was killed"
        )


def _remove_groups(_):
    for group in _CGROUPS.glob(_CONTAINER_GROUPS):
        for folder, _, _ in os.walk(group, topdown=False):
            eventually(Path(folder).rmdir)  # After an interrupt, its processes may still be ending.


def _protect_files():
    """Only the cache stays writable. With `bind`, a remount changes this namespace's view and not the filesystem."""
    mount("--bind", cache_folder(), cache_folder())
    mount("-o", "remount,bind,ro", "/")
    for folder, size in _HIDDEN_FOLDERS.items():
        mount_tmpfs(folder, f"size={size}")


def _protect_sysctls():
    mount("--bind", "-o", "ro", "/proc/sys", "/proc/sys")
    for name, value in _SYSCTLS.items():
        _cover(f"/proc/sys/{name}", f"{value}\n")


def _add_libraries():
    """buildah starts itself again with an empty environment, so LD_LIBRARY_PATH would not do."""
    folders = [*downloads.tools().glob("lib/*-linux-gnu"), *downloads.tools().glob("usr/lib/*-linux-gnu")]
    subprocess.run(["/sbin/ldconfig", "-X", "-i", "-C", _MARK / "ld.so.cache", *folders], check=True)
    mount("--bind", _MARK / "ld.so.cache", "/etc/ld.so.cache")


def _set_up_network():
    _cover("/etc/hosts", f"127.0.0.1 localhost\n{NODE_ADDRESS} {GUEST_SERVICE}\n")
    downloads.run_tool("ip", "link", "set", "lo", "up")
    for address in (NODE_ADDRESS, API_SERVICE_ADDRESS):
        downloads.run_tool("ip", "address", "add", f"{address}/32", "dev", "lo")


def _run_tests(options):
    _protect_files()
    _MARK.mkdir()
    _protect_sysctls()
    _add_libraries()
    _set_up_network()
    logs = f"--basetemp={cache_folder() / 'node/last-run'}"
    tests = subprocess.Popen(
        [sys.executable, "-m", "pytest", "tests/node", "-pno:cacheprovider", logs, *options],
        env=os.environ | {"TMPDIR": "/var/lib"},
    )
    while True:  # As process 1, this one inherits every orphan.
        child, status = os.wait()
        if child == tests.pid:
            sys.exit(os.waitstatus_to_exitcode(status))


def _own_namespaces():
    return [str(Path("/proc/self/ns", name).readlink()) for name in _NAMESPACES.values()]


def enter(step):
    """The first process in the new namespaces. When it ends, the kernel ends all the others."""
    outer, *options = sys.argv[1:]
    if os.getpid() != 1 or set(outer.split()) & set(_own_namespaces()):
        sys.exit("not in namespaces of its own")
    _mount_cgroups()
    step(options)


def _in_new_namespaces(step, options=()):
    unshare = ["unshare", *(f"--{name}" for name in _NAMESPACES), "--fork", "--mount-proc", "--kill-child"]
    code = f"from tests.node import sandbox; sandbox.enter(sandbox.{step.__name__})"
    command = [*unshare, sys.executable, "-c", code, " ".join(_own_namespaces()), *options]
    with subprocess.Popen(command, cwd=ROOT) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.kill()
            return 130


def main():
    if os.geteuid() != 0:
        sys.exit("a kubelet needs root")
    if "memory" not in _cgroup_hierarchies():
        sys.exit("the sandbox needs cgroup v1, and this machine has v2")
    for needed in (ROOT, Path(sys.prefix), Path(sys.base_prefix)):
        if any(needed.is_relative_to(folder) for folder in _HIDDEN_FOLDERS):
            sys.exit(f"the sandbox would hide {needed}; keep it outside {', '.join(_HIDDEN_FOLDERS)}")
    (cache_folder() / "node").mkdir(parents=True, exist_ok=True)
    with (cache_folder() / "node/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if status := _in_new_namespaces(_refuse_foreign_groups):
            sys.exit(status)
        downloads.fetch_all()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            status = _in_new_namespaces(_run_tests, sys.argv[1:])
        finally:
            left_behind = _in_new_namespaces(_remove_groups)
    sys.exit(status or left_behind)


if __name__ == "__main__":
    main()
