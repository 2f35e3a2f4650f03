"""Starlette routes from plain blocking functions."""

from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route


class NotFound(Exception):
    pass


def found(mapping, key, name=None):
    if key not in mapping:
        raise NotFound(f"{name or key} not found")
    return mapping[key]


def route(method, path, handler):
    """Call `handler` with the path's parameters, then the body if the method has one.

    A `?name` suffix on the path passes that query parameter by name when it is present.
    Text is answered as text and any other value as JSON.
    """
    path, *query_names = path.split("?")

    async def endpoint(request):
        arguments = list(request.path_params.values())
        if method != "GET":
            arguments.append(await request.body())
        query = {name: value for name, value in request.query_params.items() if name in query_names}
        try:
            reply = await run_in_threadpool(handler, *arguments, **query)
        except NotFound as error:
            return PlainTextResponse(str(error), 404)
        if isinstance(reply, Response):
            return reply
        return PlainTextResponse(reply) if isinstance(reply, str) else JSONResponse(reply)

    return Route(path, endpoint, methods=[method])
