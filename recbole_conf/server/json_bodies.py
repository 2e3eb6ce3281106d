"""Reading and writing JSON: strictly, within a size, and with pydantic's fast parser."""

from collections.abc import Callable, Coroutine

import pydantic_core
from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from recbole_conf.server.schemas import MOST_BYTES


class JsonAnswer(JSONResponse):
    """An empty number becomes null."""

    def render(self, content: object) -> bytes:
        return pydantic_core.to_json(content, inf_nan_mode="null")


class _JsonRequest(Request):
    async def body(self) -> bytes:
        """The bytes are counted as they come, since a chunked body states no length."""
        if not hasattr(self, "_body"):
            if self.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
                raise HTTPException(415, "Send JSON, with the header 'Content-Type: application/json'.")
            received = bytearray()
            async for chunk in self.stream():
                received += chunk
                if len(received) > MOST_BYTES:
                    raise HTTPException(413, f"The body may have at most {MOST_BYTES} bytes.")
            self._body = bytes(received)
        return self._body

    async def json(self) -> object:
        """Unlike the standard library's parser, this refuses NaN, lone surrogates and deep nesting."""
        try:
            return pydantic_core.from_json(await self.body(), allow_inf_nan=False, cache_strings="keys")
        except ValueError as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[object, object, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            return await handle(_JsonRequest(request.scope, request.receive))

        return handle_strictly
