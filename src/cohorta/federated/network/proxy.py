"""The only way in to Flower's SuperLink.

The SuperLink serves its fleet, control and runtime interfaces as one application, and only the first checks who is
calling. Here it has no port of its own, and this proxy passes on just the fleet calls that a site needs.
"""

from base64 import b64encode
from collections.abc import Iterable

from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cohorta.federated.messages import MAX_BYTES

_CALLS = ("activate-node", "pull-messages", "push-messages", "pull-object", "push-object")
_PATHS = {f"/v1/fleet/{call}".encode() for call in _CALLS}
_MAX_OTHER_BYTES = 2**16


class FleetProxy:
    """The SuperLink still checks each caller's signature. Knowing the keys here spares it reading a stranger's body."""

    def __init__(self, superlink: ASGIApp, public_keys: Iterable[bytes]) -> None:
        self._superlink, self._keys = superlink, {b64encode(key).decode() for key in public_keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        refusal = self._refusal(scope)
        await (self._superlink if refusal is None else PlainTextResponse("Refused.", refusal))(scope, receive, send)

    def _refusal(self, scope: Scope) -> int | None:
        headers = Headers(scope=scope)
        if scope["method"] != "POST" or scope["raw_path"] not in _PATHS:
            return 404
        if headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER) not in self._keys:
            return 403
        if "transfer-encoding" in headers or "content-encoding" in headers or "content-length" not in headers:
            return 411
        most = _MAX_OTHER_BYTES + MAX_BYTES * scope["raw_path"].endswith(b"push-object")
        return 413 if int(headers["content-length"]) > most else None
