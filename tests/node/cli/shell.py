"""Drives the command line as a user does, against a real devnet server on a port of its own."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from unittest import mock

from arknode.cli import main
from tests.books import paid_onchain


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def line(self, status=1):
        """The one line that a failure prints."""
        assert (self.status, self.out) == (status, ""), self
        (line,) = self.err.splitlines()
        assert line.startswith("error: ") and "ARKNODE_DEBUG" not in line
        return line


def environment(**extra):
    return {name: v for name, v in os.environ.items() if not name.startswith("ARKNODE_")} | extra


def arknode(*args, stdin=b"", env=None):
    """In this process, which saves a second of imports a command."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.dict(os.environ, environment(**(env or {})), clear=True),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        status = main([str(arg) for arg in args])
    return Result(status, out.getvalue(), err.getvalue())


@contextlib.contextmanager
def spawned(*args, env=None, **options):
    """A real process, which is killed if it outlives the block."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-m", "arknode", *map(str, args)]
    options = {**pipes, "text": True, "env": environment(**(env or {})), **options}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    out, err = process.communicate(timeout=90)
    return Result(process.returncode, out, err)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return value


def paid_to(server, address):
    return server.call(lambda devnet: paid_onchain(devnet, address))


class User:
    """Somebody with a wallet directory. Calling it runs a command there."""

    def __init__(self, directory, server):
        self.directory, self.server = directory, server

    def __call__(self, *args, **options):
        return arknode("--dir", self.directory, *args, **options)

    def spawn(self, *args, **options):
        return spawned("--dir", self.directory, *args, **options)

    def json(self, *args, **options):
        result = self("--json", *args, **options)
        assert result.status == 0, result
        return result.json

    def error(self, *args, status=1, **options):
        result = self("--json", *args, **options)
        assert (result.status, result.err) == (status, ""), result
        return result.json["error"]

    @property
    def sources(self):
        return "--operator", self.server.url, "--esplora", self.server.esplora_url

    def init(self, *args, **options):
        return self.json("init", *self.sources, *args, **options)

    def devnet(self, *args):
        return self.json("devnet", *args, "--url", self.server.url)

    def address(self, *args):
        return self.json("address", *args)["address"]

    def fund(self, sats=100_000):
        self.devnet("fund", self.address("--boarding"), sats)
        assert self.json("board")["status"] == "successful"

    def balance(self):
        """The buckets that are not empty."""
        shown = self.json("balance").items()
        return {name: sats for name, sats in shown if sats and name not in ("total", "off_until")}
