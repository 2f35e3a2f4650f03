import pytest

from arknode.adapters.arkade import errors
from arknode.adapters.throttle import Throttle
from arknode.adapters.transport import Reply, Request
from arknode.messages.errors import RateLimited

GET = Request("GET", "/")


class Server:
    def __init__(self, answer):
        self.answer, self.time, self.asked = answer, 0.0, []
        self.throttle = Throttle(self, errors.unreachable)

    def request(self, request):
        self.asked.append(self.time)
        return self.answer

    def now(self):
        return self.time

    def pause(self, seconds):
        self.time += seconds

    def refused_for(self, **options):
        with pytest.raises(RateLimited) as caught:
            self.throttle.request(GET, **options)
        return caught.value.retry_after


def test_nothing_is_sent_for_as_long_as_the_server_said():
    server = Server(Reply(429, retry_after=10))
    assert server.refused_for() == 10
    server.time, server.answer = 6, Reply(200)
    assert server.refused_for() == 4
    server.time = 9
    assert server.throttle.request(GET).status == 200
    assert server.asked == [0, 10]


def test_with_no_time_given_the_wait_doubles_until_an_answer_comes():
    server, waits = Server(Reply(429)), []
    for _ in range(9):
        waits.append(server.refused_for())
        server.time += waits[-1]
    assert waits == [2, 4, 8, 16, 32, 64, 128, 256, 300]
    server.answer = Reply(200)
    server.throttle.request(GET)
    server.answer = Reply(429)
    assert server.refused_for() == 2


def test_an_urgent_request_is_sent_once_during_a_wait():
    server = Server(Reply(429, retry_after=10))
    server.refused_for()
    server.refused_for(urgent=True)
    assert server.asked == [0, 0]


def test_a_wild_wait_is_cut_to_an_hour():
    assert Server(Reply(429, retry_after=1e12)).refused_for() == 3600


def test_unavailable_with_a_time_is_remembered_but_not_repeated():
    server = Server(Reply(503, retry_after=30))
    assert server.throttle.request(GET).status == 503
    assert (server.refused_for(), server.asked) == (30, [0])
