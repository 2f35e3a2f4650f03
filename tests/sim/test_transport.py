import pytest

from arknode.adapters.sse import Frame
from arknode.adapters.transport import Reply, Request, TransportError
from arknode.devnet.wire import Response
from arknode.sim.transport import Delivery, Fault
from tests.adapters.canned import Canned, frame, stream_of

GET = Request("GET", "/count")


class Reader:
    def __init__(self):
        self.frames, self.ends = [], []
        self.on_end = self.ends.append

    def prepare(self):
        return Request("GET", "/events")

    def on_frame(self, frame):
        self.frames.append(int(frame.data))


@pytest.fixture
def server():
    server = Canned("/api")
    server.answers["/"] = lambda _: len(server.seen)
    server.source = server.answers["/api/events"] = stream_of(1, 2, 3)
    return server


@pytest.fixture
def reader(server):
    server.transport.stream(reader := Reader())
    return reader


def on_second_frame(verdict):
    return lambda subject: verdict if subject == Delivery("/events", Frame(b"2")) else None


def test_requests_are_answered_at_once_under_the_prefix_and_counted(server):
    assert server.transport.request(GET) == Reply(200, b"1")
    server.transport.request(GET)
    server.transport.request(Request("GET", "/clock", headers={"X-A": "B"}, from_root=True))
    assert [request.path for request in server.seen] == ["/api/count", "/api/count", "/clock"]
    assert server.seen[-1].headers == {"x-a": "B"}
    assert server.transport.requests == {"/count": 2, "/clock": 1}


def test_a_reply_is_bounded_as_over_http(server):
    server.answers["/"] = Response.text("x" * 11)
    with pytest.raises(TransportError, match="longer than 10"):
        server.transport.request(Request("GET", "/", limit=10))


@pytest.mark.parametrize(("fault", "arrived"), [(Fault.LOSE, 0), (Fault.LOSE_REPLY, 1)])
def test_a_request_or_its_reply_can_be_lost(server, fault, arrived):
    server.transport.intercept = lambda _: fault
    with pytest.raises(TransportError):
        server.transport.request(GET)
    assert len(server.seen) == arrived


@pytest.mark.parametrize(
    ("verdict", "reply", "arrived"),
    [(Fault.REPEAT, Reply(200, b"2"), 2), (Reply(429), Reply(429), 0)],
)
def test_a_request_can_be_repeated_or_answered_on_the_way(server, verdict, reply, arrived):
    server.transport.intercept = lambda _: verdict
    assert server.transport.request(GET) == reply
    assert len(server.seen) == arrived


def test_a_fault_that_makes_no_sense_is_not_ignored(server):
    server.transport.intercept = lambda _: Fault.DELAY
    with pytest.raises(ValueError, match="cannot befall"):
        server.transport.request(GET)


def test_frames_wait_for_the_pump_and_come_before_the_end(server, reader):
    assert server.seen == reader.frames == []
    assert (server.transport.pump(), server.transport.pump()) == (True, False)
    server.source.send(frame(4))
    server.source.close()
    assert reader.frames == [1, 2, 3]
    assert (server.transport.pump(), server.transport.pump()) == (True, False)
    assert (reader.frames, len(reader.ends)) == ([1, 2, 3, 4], 1)


@pytest.mark.parametrize(
    ("verdict", "frames", "ends"),
    [
        (Fault.LOSE, [1, 3], 0),
        (Fault.REPEAT, [1, 2, 2, 3], 0),
        (Frame(b"9"), [1, 9, 3], 0),
        (Fault.CUT, [1], 1),
    ],
)
def test_a_frame_can_be_lost_repeated_replaced_or_cut(server, reader, verdict, frames, ends):
    server.transport.intercept = on_second_frame(verdict)
    server.settle()
    assert (reader.frames, len(reader.ends), server.source.closed) == (frames, ends, bool(ends))


@pytest.mark.parametrize(
    ("intercept", "early"), [(on_second_frame(Fault.DELAY), [1]), (lambda _: Fault.DELAY, [])]
)
def test_a_delay_holds_back_all_that_follows(server, reader, intercept, early):
    server.transport.intercept = intercept
    server.settle()
    assert (reader.frames, len(server.seen)) == (early, len(early))
    server.transport.intercept = None
    server.settle()
    assert reader.frames == [1, 2, 3]


def test_cutting_the_streams_tells_their_readers(server, reader):
    server.settle()
    server.transport.cut_streams()
    assert (len(reader.ends), server.source.closed) == (1, True)


def test_closing_drops_streams_as_a_killed_process_would(server, reader):
    server.settle()
    server.source.send(frame(4))
    server.transport.close()
    server.transport.stream(reader)
    assert not server.transport.pump()
    assert (reader.frames, reader.ends, server.source.closed) == ([1, 2, 3], [], True)
    with pytest.raises(TransportError):
        server.transport.request(GET)


def test_a_frame_can_be_overtaken(server, reader):
    server.transport.intercept = on_second_frame(Fault.REORDER)
    server.settle()
    server.transport.intercept = None
    server.settle()
    assert reader.frames == [1, 3, 2]
