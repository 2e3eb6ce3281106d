"""Who may ask. A run holds people's histories, and its lists reveal them."""

import hmac
import re
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from recbole_conf.config.errors import UserError

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "RECBOLE_CONF_TOKEN"
_OPEN_PATHS = ("/health", "/docs", "/openapi.json")
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_TOKEN = re.compile(r"[!-~]{16,}")


def require_token(host: str, token: str | None) -> None:
    """Refuse to listen beyond this machine without a token, or anywhere with a weak one."""
    remedy = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one."
    if token is None and host != LOOPBACK:
        raise UserError(
            f"A run holds people's histories, so any address but {LOOPBACK} needs a token in {TOKEN_VARIABLE}. "
            + remedy
        )
    if token is not None and not _TOKEN.fullmatch(token):
        raise UserError(f"{TOKEN_VARIABLE} must have 16 or more ASCII characters, and no space. {remedy}")


@dataclass
class Guard:
    """Middleware that asks for the token, before any body is read.

    Without a token it checks the Host header, since a web page can have its own name resolve to 127.0.0.1.
    """

    app: ASGIApp
    token: str | None = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if self.token is None:
            if _LOCAL_HOST.fullmatch(headers.get("host", "")):
                return None
            cause = f"Without {TOKEN_VARIABLE}, the Host header must be {LOOPBACK} or localhost."
            return JSONResponse({"detail": cause}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode(), self.token.encode())
        if path in _OPEN_PATHS or (is_right and scheme.lower() == "bearer"):
            return None
        cause = "Send the server's token in the header 'Authorization: Bearer TOKEN'."
        return JSONResponse({"detail": cause}, 401, {"WWW-Authenticate": "Bearer"})
