"""The servers of the tf.data service, bound to one address."""

import contextlib
import os
import socket
import time
from typing import Any

import tensorflow as tf

from tfinput.errors import ConfigError

EVERY_ADDRESS = "0.0.0.0"
# TensorFlow waits ten minutes before it gives up on a silent worker, and a finite pass cannot end until then.
_WORKER_TIMEOUT_MS = 30_000
_HEARTBEAT_MS = 2_000
_DISPATCHER_WAIT_SECONDS = 60


def start_dispatcher(host: str, port: int) -> tuple[Any, str]:
    """Returns the running server and its address. Port 0 takes a free one."""
    service = tf.data.experimental.service
    config = service.DispatcherConfig(
        port=port if host == EVERY_ADDRESS else 0, worker_timeout_ms=_WORKER_TIMEOUT_MS
    )
    server = service.DispatchServer(config)
    return server, _settle(int(server.target.rsplit(":", 1)[1]), host, port)


def start_worker(dispatcher: str, host: str, port: int) -> tuple[Any, str]:
    """Returns the running server and its address. It tells trainers to reach it at `host`."""
    service, dispatcher = tf.data.experimental.service, dispatcher.removeprefix("grpc://")
    _wait_for(dispatcher)
    name = socket.getfqdn() if host == EVERY_ADDRESS else host
    config = service.WorkerConfig(
        dispatcher_address=dispatcher,
        worker_address=f"{name}:{port or '%port%'}",
        port=port if host == EVERY_ADDRESS else 0,
        heartbeat_interval_ms=_HEARTBEAT_MS,
    )
    server = service.WorkerServer(config)
    return server, _settle(int(server._address.rsplit(":", 1)[1]), host, port)


def _wait_for(dispatcher: str) -> None:
    """A worker that waited inside TensorFlow would listen on every address meanwhile."""
    host, _, port = dispatcher.rpartition(":")
    if not (host and port.isdigit()):
        raise ConfigError(f"--dispatcher must be HOST:PORT, not {dispatcher!r}.")
    deadline = time.monotonic() + _DISPATCHER_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=5):
            return
        time.sleep(0.25)
    raise ConfigError(f"No dispatcher answers at {dispatcher}. Start `tfinput serve dispatcher` there first.")


def _settle(started_port: int, host: str, port: int) -> str:
    """Moves a server from the wildcard address, which TensorFlow hard-codes, to `host`."""
    port = port or started_port
    if host != EVERY_ADDRESS:
        try:
            _rebind(started_port, socket.gethostbyname(host), port)
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on {host}:{port}: {error}. Listening on one address needs Linux; "
                f"--host {EVERY_ADDRESS} listens on all."
            ) from None
    return f"{host}:{port}"


def _rebind(started_port: int, address: str, port: int) -> None:
    sockets = _sockets_on(started_port)
    listeners = {
        fd: each for fd, each in sockets.items() if each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    }
    if len(listeners) != 1:
        raise OSError(f"TensorFlow opened {len(listeners)} listening sockets, and one was expected")
    [(descriptor, listener)] = listeners.items()
    # gRPC polls this very socket, so it has to be bound again and cannot be replaced. Linux allows that once
    # a socket on a port that the kernel chose is shut down. gRPC would take the pause for a failure, so its
    # descriptor points at an idle listener meanwhile.
    with socket.create_server(("127.0.0.1", 0)) as idle:
        idle.setblocking(False)
        os.dup2(idle.fileno(), descriptor, inheritable=False)
        listener.shutdown(socket.SHUT_RDWR)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 0)
        listener.bind((f"::ffff:{address}" if listener.family == socket.AF_INET6 else address, port))
        listener.listen(socket.SOMAXCONN)
        os.dup2(listener.fileno(), descriptor, inheritable=False)
    # Drops whoever got in during the moment on the wildcard address.
    for each in _sockets_on(started_port).values():
        with each, contextlib.suppress(OSError):
            if not each.getsockname()[0].endswith(address):
                each.shutdown(socket.SHUT_RDWR)


def _sockets_on(port: int) -> dict[int, socket.socket]:
    """Returns a duplicate of each of this process's TCP sockets on a local port, by its descriptor."""
    found = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith("socket:"):
                each = socket.socket(fileno=os.dup(descriptor))
                if each.family in (socket.AF_INET, socket.AF_INET6) and each.getsockname()[1] == port:
                    found[descriptor] = each
    return found
