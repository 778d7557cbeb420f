"""Which server to call, and which key may be sent to it.

A provider's key goes to that provider's host, over https. `GAZE_ALLOW_CUSTOM_BASE_URL=1` lets
the OpenAI or OpenRouter key go elsewhere. Any other server gets the key that the user gave for it.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from gaze._util.http import is_loopback
from gaze.exceptions import ModelSetupError
from gaze.models.profiles import HOSTS

_OPENAI = "https://api.openai.com/v1"
_OPENROUTER = "https://openrouter.ai/api/v1"
_KEYS = {server: f"{server.upper()}_API_KEY" for server in HOSTS.values()}


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(repr=False)
    missing: str | None = None
    """What to say at the first request, if a key is needed and there is none."""

    def redact(self, text: str) -> str:
        """Servers echo keys in their errors, whole or half masked."""
        if self.key:
            edge = "" if len(self.key) >= 8 else r"\b"  # a short one may be part of any word
            text = re.sub(edge + re.escape(self.key) + edge, "[key]", text)
        return re.sub(r"\bsk-[\w*.-]{8,}", "[key]", text)


def find_endpoint(model_name: str, base_url: str | None, api_key: str | None) -> Endpoint:
    openai, openrouter = _variable("OPENAI_API_KEY"), _variable("OPENROUTER_API_KEY")
    if _is_openrouters(openai):  # programs often keep that key in OPENAI_API_KEY
        openai, openrouter = None, openrouter or openai
    routed = _is_openrouters(api_key) if api_key else bool(openrouter and not openai)
    default = _OPENROUTER if routed else _OPENAI
    url = checked_url(base_url or _variable("OPENAI_BASE_URL") or default, model_name)
    host, secure = urlsplit(url).hostname or "", url.startswith("https://")
    trusted = _variable("GAZE_ALLOW_CUSTOM_BASE_URL") == "1"
    if server := HOSTS.get(host):
        if not secure:
            raise ModelSetupError(f"{host} must be reached over https.", model_name)
        own = {"openai": openai, "openrouter": openrouter}.get(server, _variable(_KEYS[server]))
        key = api_key or own or ((openai or openrouter) if trusted else None)
        wanted = "OPENAI_API_KEY or OPENROUTER_API_KEY" if url == _OPENAI else _KEYS[server]
        advice = f"No API key for {host}. Set {wanted}, or give the base URL of your own server."
        return _endpoint(url, key, model_name, None if key else advice)
    if key := api_key or _variable("GAZE_API_KEY"):
        return _endpoint(url, key, model_name)
    if is_loopback(host) or (trusted and secure):
        return _endpoint(url, (openai or openrouter) if trusted else None, model_name)
    raise ModelSetupError(
        f"{host} is not a known provider, so it gets no provider's key. Give it its own with "
        "api_key= or GAZE_API_KEY (any text will do if it checks none). To send it your OpenAI or "
        "OpenRouter key, use https and set GAZE_ALLOW_CUSTOM_BASE_URL=1.",
        model_name,
    )


def checked_url(text: str, model_name: str | None) -> str:
    try:
        url = urlsplit(text.strip())
        usable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ModelSetupError("A base URL looks like http://localhost:8000/v1.", model_name)
    if url.username or url.password or url.query or url.fragment:
        message = (
            "A base URL may hold no password or query. Give a key as api_key= or GAZE_API_KEY."
        )
        raise ModelSetupError(message, model_name)
    return url.geturl().rstrip("/").removesuffix("/chat/completions")


def _endpoint(url: str, key: str | None, model_name: str, missing: str | None = None) -> Endpoint:
    if key and not re.fullmatch(r"[ -~]+", key := key.strip()):
        raise ModelSetupError("The API key holds a line break or a non-ASCII letter.", model_name)
    return Endpoint(url, key, missing)


def _is_openrouters(key: str | None) -> bool:
    return (key or "").strip().startswith("sk-or-")


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
