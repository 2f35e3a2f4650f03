"""A node that holds its directory and does nothing is not in good health, to anybody."""

import contextlib
import os
import signal
import threading
from unittest import mock

import pytest
from prometheus_client import CollectorRegistry

from arknode import Node, Reader
from arknode.messages.errors import StoreError
from arknode.metrics import NodeCollector
from arknode.storage import pulse
from tests.node.cli.shell import spawned, until


def codes(wallet):
    return [alert.code for alert in wallet.health().alerts]


@contextlib.contextmanager
def a_minute_later():
    """For whoever reads the pulse."""
    steady, wall = pulse.steady, pulse.time.time
    later = mock.Mock(time=lambda: wall() + 61)
    with mock.patch.multiple(pulse, steady=lambda: steady() + 61, time=later):
        yield


def test_a_suspended_process_is_seen_by_the_command_and_the_metrics(carol):
    with spawned("--dir", carol.directory, "run") as node, Reader.of(carol.directory) as wallet:
        until(lambda: wallet.health().running and pulse.read_pulse(carol.directory).pid)
        registry = CollectorRegistry()
        registry.register(NodeCollector(wallet))
        node.send_signal(signal.SIGSTOP)
        os.waitpid(node.pid, os.WUNTRACED)
        with a_minute_later():
            shown = carol("health")
            assert shown.status == 1 and f"process {node.pid} " in shown.out
            assert codes(wallet) == ["frozen"]
            assert registry.get_sample_value("arknode_up") == 0
            assert registry.get_sample_value("arknode_health") == 3


def test_a_wedged_dispatcher_is_seen_from_inside_and_outside(carol):
    wedged, free = threading.Event(), threading.Event()
    with Node.open(carol.directory) as node, Reader.of(carol.directory) as wallet:
        dispatcher = node._link.dispatcher
        with mock.patch.object(dispatcher, "step", lambda: wedged.set() or free.wait()):
            assert wedged.wait(60)
            with a_minute_later():
                assert codes(node) == codes(wallet) == ["frozen"]
                free.set()
                until(lambda: codes(node) == codes(wallet) == [])


def test_a_failing_disk_is_seen_from_outside(carol):
    with Node.open(carol.directory) as node, Reader.of(carol.directory) as wallet:
        with mock.patch.object(node._link.dispatcher, "step") as step:
            until(lambda: step.called)
            node._link.dispatcher.problem = StoreError("no room", "disk_full")
            until(lambda: codes(wallet) == ["disk_failing"])
        node.sync()
        until(lambda: codes(wallet) == [])


@pytest.mark.parametrize("stepped", ["steady", "time"])
def test_a_pulse_is_never_synced_and_outlasts_a_step_of_either_clock(tmp_path, stepped):
    with mock.patch.object(os, "fsync") as fsync, mock.patch.object(os, "fdatasync") as fdatasync:
        pulse.Heart(tmp_path).beat("trouble")
    assert not (fsync.called or fdatasync.called)
    wrong = (lambda: 1e9) if stepped == "steady" else mock.Mock(time=lambda: 0)
    with mock.patch.object(pulse, stepped, wrong):
        assert not pulse.read_pulse(tmp_path).is_frozen


def test_a_command_names_a_frozen_node_and_leaves_it_no_request(carol):
    with Node.open(carol.directory) as node, mock.patch.object(pulse.Heart, "beat"):
        with a_minute_later():
            assert "has done nothing for" in carol("address", "--new").line()
            assert not carol.json("dump")["running"]
        assert node.dump().totals.commands == 0
