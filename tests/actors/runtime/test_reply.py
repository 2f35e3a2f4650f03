import queue
from concurrent.futures import ThreadPoolExecutor

import pykka
import pytest

from arknode.actors.runtime.reply import Reply


@pytest.mark.parametrize("timeout", [-1, 0, 0.001])
def test_reply_can_come_after_a_wait_has_timed_out(timeout):
    reply = Reply()
    with pytest.raises(pykka.Timeout):
        reply.get(timeout=timeout)
    reply.set(None)
    assert reply.get(timeout=timeout) is None


def test_everybody_who_waits_gets_the_one_value():
    reply = Reply()
    with ThreadPoolExecutor(4) as pool:
        waits = [pool.submit(reply.get, timeout=60) for _ in range(4)]
        reply.set(7)
    assert [each.result() for each in waits] == [7] * 4
    assert reply.map(str).get() == "7"
    with pytest.raises(queue.Full):
        reply.set(8)


def test_error_is_raised_at_every_get():
    reply = Reply()
    try:
        raise KeyError("gone")
    except KeyError:
        reply.set_exception()
    for _ in range(2):
        with pytest.raises(KeyError, match="gone"):
            reply.get()
