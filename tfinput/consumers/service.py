"""The servers of the tf.data service, bound to one address."""

import contextlib
import os
import socket
import time
from pathlib import Path

import tensorflow as tf

from tfinput.errors import ConfigError

EVERY_ADDRESS = "0.0.0.0"
# TensorFlow waits ten minutes before it gives up on a silent worker, and a finite pass cannot end until then.
_WORKER_TIMEOUT_MS = 30_000
_HEARTBEAT_MS = 2_000
_DISPATCHER_WAIT_SECONDS = 60


def start_dispatcher(host: str, port: int) -> tuple[tf.data.experimental.service.DispatchServer, str]:
    """Returns the running server and its address. Port 0 takes a free one."""
    service = tf.data.experimental.service
    config = service.DispatcherConfig(
        port=port if host == EVERY_ADDRESS else 0, worker_timeout_ms=_WORKER_TIMEOUT_MS
    )
    server = service.DispatchServer(config)
    return server, _settle(int(server.target.rsplit(":", 1)[1]), host, port)


def start_worker(
    dispatcher: str, host: str, port: int
) -> tuple[tf.data.experimental.service.WorkerServer, str]:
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
    listeners = [
        fd for fd, each in sockets.items() if each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    ]
    if not listeners:
        raise OSError("TensorFlow's listening socket was not found")
    # gRPC polls its own socket, so that has to be bound again and cannot be replaced. Linux allows it once a
    # socket on a port that the kernel chose is shut down. gRPC would take the pause for a failure, so its
    # descriptors point at an idle listener meanwhile, and all but one stay so.
    with socket.socket(socket.AF_UNIX) as idle:
        idle.bind("")
        idle.listen()
        idle.setblocking(False)
        for descriptor in listeners:
            os.dup2(idle.fileno(), descriptor, inheritable=False)
    # This also drops whoever got in during the moment on the wildcard address.
    for each in sockets.values():
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
    descriptor = min(listeners, key=lambda fd: sockets[fd].family)
    listener = sockets[descriptor]
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 0)
    listener.bind((f"::ffff:{address}" if listener.family == socket.AF_INET6 else address, port))
    listener.listen(socket.SOMAXCONN)
    os.dup2(listener.fileno(), descriptor, inheritable=False)
    for each in sockets.values():
        each.close()


def _sockets_on(port: int) -> dict[int, socket.socket]:
    """Returns a duplicate of each of this process's TCP sockets on a local port, by its descriptor."""
    # Listed first, since a duplicate may take the number of a descriptor that has just closed.
    descriptors = [int(path.name) for path in Path("/proc/self/fd").iterdir() if path.is_socket()]
    found = {}
    for descriptor in descriptors:
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as each:
            if each.family in (socket.AF_INET, socket.AF_INET6) and each.getsockname()[1] == port:
                found[descriptor] = socket.socket(fileno=each.detach())
    return found
