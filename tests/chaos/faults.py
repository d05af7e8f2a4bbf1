"""The faults. Each breaks something, lets the fleet change meanwhile, and mends it."""

import itertools
import shutil
import subprocess
import time

from tests.chaos.oracle import PATHS
from tests.support.crds import crd
from tests.support.programs import program


def _while_broken(scene, **what_can_change):
    """Some outages end before anything is stale, and some after."""
    scene.churn.change(**what_can_change)
    time.sleep(scene.rng.uniform(0, scene.stale_after * 1.5))


def _restart(scene, name):
    server = getattr(scene.world, name)
    server.kill()
    _while_broken(scene, **{name: False})
    server.start()
    scene.wait_for_servers()
    scene.churn.change()


def kill_management_server(scene):
    _restart(scene, "management")


def kill_guest_server(scene):
    _restart(scene, "guest")


def black_hole(scene):
    proxy = scene.rng.choice(scene.proxies)
    proxy.black_hole()
    _while_broken(scene)
    proxy.heal()


def half_open_connections(scene):
    scene.rng.choice(scene.proxies).black_hole(new_connections=False)
    scene.churn.change()


def reset_connections(scene):
    for _ in range(3):
        scene.rng.choice(scene.proxies).reset()
        scene.churn.change(1)


def compact_etcd(scene):
    proxy = scene.rng.choice(scene.proxies)
    proxy.black_hole()
    scene.churn.change(5)
    scene.world.etcd.compact()
    proxy.heal()
    proxy.reset()


def restore_etcd(scene):
    world, etcd = scene.world, scene.world.etcd
    backup = world.folder / "backup.db"
    subprocess.run(
        [program("etcdctl"), f"--endpoints={etcd.url}", "snapshot", "save", backup],
        check=True,
        capture_output=True,
    )
    scene.churn.change(8)
    scene.await_convergence()  # so that the exporter holds versions from the future
    since = time.monotonic()
    for server in (world.management, world.guest, etcd):
        server.kill()
    shutil.rmtree(etcd.data)
    flags = [flag for flag in etcd.arguments if flag.startswith(("--data-dir", "--initial-"))]
    subprocess.run(
        [program("etcdctl"), "snapshot", "restore", backup, *flags], check=True, capture_output=True
    )
    for server in (etcd, world.management, world.guest):
        server.start()
    scene.wait_for_servers()
    scene.history.record(PATHS, since)
    scene.churn.change(2)


def rotate_credentials(scene):
    scene.world.guest.delete(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader", "namespace": "default"}}
    )
    _while_broken(scene)
    scene.issue_guest_credentials()


def reinstall_nodeclaim_crd(scene):
    claims, since = scene.history.current("claims"), time.monotonic()
    scene.world.guest.delete(crd("NodeClaim"))
    scene.wait_until_crd_is_gone()
    remainders = [list(some) for size in range(len(claims)) for some in itertools.combinations(claims, size)]
    scene.history.record(["claims"], since, passed_through=remainders)
    _while_broken(scene, claims=False)
    scene.world.guest.apply(crd("NodeClaim"))
    scene.churn.change()


def revoke_rbac(scene):
    name = scene.rng.choice(["management", "guest"])
    scene.grant(name, without=scene.rng.choice(scene.RESOURCES[name]))
    _while_broken(scene)
    scene.grant(name)


def stop_postgres(scene):
    scene.postgres.stop()
    _while_broken(scene)
    scene.exporter.expect("exporter_ledger_up", 0)
    scene.postgres.start()


def kill_exporter(scene):
    scene.exporter.kill()
    _while_broken(scene)
    scene.exporter.start()


ALL = [
    kill_management_server,
    kill_guest_server,
    black_hole,
    half_open_connections,
    reset_connections,
    compact_etcd,
    restore_etcd,
    rotate_credentials,
    reinstall_nodeclaim_crd,
    revoke_rbac,
    stop_postgres,
    kill_exporter,
]
