"""Jobs for a LedgerReader, in a module that its workers can import quickly."""

import os
import signal
import time


def own_id(_connection):
    return os.getpid()


def held(folder, _connection):
    (folder / f"{os.getpid()}.held").touch()
    while not (folder / "go on").exists():
        time.sleep(0.02)
    return os.getpid()


def greedy(_connection):
    return len([str(number) for number in range(10_000_000)])


def killed(_connection):
    os.kill(os.getpid(), signal.SIGKILL)


def failing(error, _connection):
    raise error


def deleting(connection):
    connection.exec_driver_sql("DELETE FROM objects")


def takes(size, _connection):
    return len(bytearray(size))
