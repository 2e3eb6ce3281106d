"""The HTTP application."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from recbole_conf.core.errors import UserError
from recbole_conf.core.version import __version__
from recbole_conf.server.api_page import CONTENT_POLICY, api_page
from recbole_conf.server.guard import Guard
from recbole_conf.server.json_bodies import JsonAnswer, JsonRoute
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

_MOST_CAUSES = 5
_REFUSALS = {
    400: "The body is not valid JSON.",
    401: "The server has a token, and the header 'Authorization: Bearer TOKEN' is missing or wrong.",
    403: "The server has no token, and the Host header is not 127.0.0.1 or localhost.",
    413: f"The body has more than {MOST_BYTES} bytes.",
    415: "The Content-Type is not application/json.",
    422: "A value is not allowed, or the run cannot do what is asked.",
}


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
