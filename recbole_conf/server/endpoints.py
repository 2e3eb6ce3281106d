"""The HTTP application. It reads and writes JSON strictly, within a size, and with pydantic's fast parser."""

from collections.abc import Callable, Coroutine, Mapping

import jinja2
import pydantic_core
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute

from recbole_conf.config import __version__
from recbole_conf.config.errors import UserError
from recbole_conf.server.guard import Guard
from recbole_conf.server.newest_run import NewestRun
from recbole_conf.server.schemas import (
    MOST_BYTES,
    Health,
    ListAnswer,
    ListRequest,
    PairsAnswer,
    PairsRequest,
    Refusal,
)

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

_MOST_CAUSES = 5
_REFUSALS = {
    400: "The body is not valid JSON.",
    401: "The server has a token, and the header 'Authorization: Bearer TOKEN' is missing or wrong.",
    403: "The server has no token, and the Host header is not 127.0.0.1 or localhost.",
    413: f"The body has more than {MOST_BYTES} bytes.",
    415: "The Content-Type is not application/json.",
    422: "A value is not allowed, or the run cannot do what is asked.",
}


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


def api_page(schema: Mapping[str, object]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("recbole_conf.server"), autoescape=True)
    return templates.get_template("api.html").render(schema)


def application(run: NewestRun, token: str | None) -> FastAPI:
    """Its endpoints are coroutines, so they score one at a time on the event loop, with no hop to a thread."""
    app = FastAPI(
        title="recbole-conf",
        version=__version__,
        summary="Recommendations with a confidence that is a probability.",
        docs_url=None,  # FastAPI's own pages load their scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.router.route_class = JsonRoute
    app.add_middleware(Guard, token=token)
    refusals: dict[int | str, dict[str, object]] = {
        status: {"model": Refusal, "description": meaning} for status, meaning in _REFUSALS.items()
    }
    security: dict[str, object] | None = {"security": [{"token": []}]} if token else None

    @app.post("/recommend", response_model=ListAnswer, responses=refusals, openapi_extra=security)
    async def recommend(request: ListRequest) -> JsonAnswer:
        """List items that a user has not had."""
        return JsonAnswer(run.answers.recommend(request))

    @app.post("/predict", response_model=PairsAnswer, responses=refusals, openapi_extra=security)
    async def predict(request: PairsRequest) -> JsonAnswer:
        """Score pairs. An id that the run does not know gets the prior, and no confidence."""
        return JsonAnswer(run.answers.predict(request))

    @app.get("/health", response_model=Health)
    async def health() -> JsonAnswer:
        """Say which run is being served. It needs no token."""
        return JsonAnswer(run.answers.health())

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": CONTENT_POLICY})

    @app.exception_handler(UserError)
    async def refuse(request: Request, error: UserError) -> JsonAnswer:
        return JsonAnswer({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    async def refuse_values(request: Request, error: RequestValidationError) -> JsonAnswer:
        causes = (
            f"{'.'.join(map(str, cause['loc'][1:])) or 'body'}: {cause['msg'].removeprefix('Value error, ')}."
            for cause in error.errors()[:_MOST_CAUSES]
        )
        return JsonAnswer({"detail": " ".join(causes)}, 422)

    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    page = api_page(schema)
    return app
