"""A server that says whatever a test tells it to, behind the simulator's transport."""

import json

from arknode.devnet.wire import Response, Stream
from arknode.sim.transport import SimTransport


class Canned:
    """`answers[path]` is a reply or a function of the request; a tuple gives them in turn."""

    def __init__(self, prefix=""):
        self.answers = {}
        self.seen = []
        self.transport = SimTransport(self, prefix)

    def handle(self, request):
        self.seen.append(request)
        route = max((path for path in self.answers if request.path.startswith(path)), key=len)
        answer = self.answers[route]
        if isinstance(answer, tuple):
            answer, *later = answer
            self.answers[route] = tuple(later) or answer
        if callable(answer):
            answer = answer(request)
        return answer if isinstance(answer, Response | Stream) else Response.json(answer)

    def settle(self):
        while self.transport.pump():
            pass


def frame(value, event=None):
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {json.dumps(value)}\n\n".encode()


def stream_of(*values):
    stream = Stream()
    for value in values:
        stream.send(value if isinstance(value, bytes) else frame(value))
    return stream
