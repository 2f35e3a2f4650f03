"""Child processes and in-process servers on loopback, and waiting for them."""

import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

LOOPBACK = "127.0.0.1"


def free_ports(count):
    """Distinct ports: all stay bound until the last is chosen."""
    listeners = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def loopback_url(port):
    return f"http://{LOOPBACK}:{port}"


def http_client(base_url, **options):
    """A client that ignores proxy variables, so that its requests stay on this machine."""
    return httpx.Client(base_url=base_url, trust_env=False, timeout=60, **options)


def wait_until(condition, what, timeout=90):
    """Poll another program until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return result


class Process:
    """A child that sees only the variables given to it and logs to `NAME.log` in `folder`.

    Inheriting the environment would let a developer's own ARKD_* settings, with their real
    databases and hosts, leak into a test.
    """

    def __init__(self, name, command, folder, env=None, piped=False):
        self.name = name
        self.log = folder / f"{name}.log"
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "HOME": str(folder), **(env or {})},
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else log,
                stderr=log,
                text=True,
            )

    def wait_for(self, condition, what):
        """Like `wait_until`, but put up with a closed port and give up if the child dies."""

        def attempt():
            if self.child.poll() is not None:
                raise RuntimeError(f"{self.name} exited with status {self.child.returncode}")
            try:
                return condition()
            except httpx.TransportError:
                return None

        return wait_until(attempt, what)

    def kill(self):
        self.child.kill()
        with self.child:  # Leaving the block closes the pipes and reaps the child.
            pass


@contextmanager
def serving(app):
    """Serve an ASGI app from a background thread, and yield its URL."""
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started, "a test server to start")
            yield loopback_url(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()
