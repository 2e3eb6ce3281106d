"""Limits on a connection, which hold before the application sees a request or its token."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEADER_BYTES = 2**16
SECONDS_FOR_A_REQUEST = 30.0  # to arrive whole


class LimitedConnection(HttpToolsProtocol):
    """uvicorn's own would hold headers of any size, and wait for ever for a client who has stalled."""

    _header_bytes: int | None = 0  # None while a body is read
    _stall: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._start_waiting()
        while data and self._header_bytes is not None and not self.transport.is_closing():
            if not (room := MOST_HEADER_BYTES - self._header_bytes):
                self.send_400_response(f"The headers may have at most {MOST_HEADER_BYTES} bytes.")
                return
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            super().data_received(part)
        if data and not self.transport.is_closing():
            super().data_received(data)

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        self._stop_waiting()
        super().on_message_complete()

    def _start_waiting(self) -> None:
        self._stall = self._stall or self.loop.call_later(SECONDS_FOR_A_REQUEST, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._stall:
            self._stall.cancel()
            self._stall = None
