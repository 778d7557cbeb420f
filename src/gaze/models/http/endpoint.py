"""Which server to call, in which API, and which key may be sent to it.

A provider's key goes to that provider's host, over https. `GAZE_ALLOW_CUSTOM_BASE_URL=1` lets it
go elsewhere. Any other server gets the key that the user gave for it.

With no base URL, the model's name and the keys that are set choose the provider. A base URL speaks
Chat Completions unless its address or the user says otherwise.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from gaze._util.http import is_loopback
from gaze.exceptions import ModelSetupError
from gaze.models.http import azure
from gaze.models.profiles import HOSTS, NEEDS_RESPONSES, server_at

_URLS = {
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
}
_URL_VARIABLES = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "azure": "AZURE_OPENAI_ENDPOINT",
}
_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "azure": ("AZURE_OPENAI_API_KEY", "GAZE_API_KEY"),
}
_NAMES = {
    "anthropic": "anthropic/|claude-",
    "gemini": "gemini[/-]|google/gemini-",
    "azure": "azure/",
}
_VERSIONS = {"anthropic": "v1", "gemini": "v1beta"}
_PATHS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "anthropic"}


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(repr=False)
    missing: str | None
    """What to say at the first request, if a key is needed and there is none."""
    server: str
    api: str
    version: str | None
    """Azure's `api-version`."""

    def address(self, path: str, model: str) -> str:
        if self.version:
            return azure.versioned(self.url, path, self.version, model)
        return f"{self.url}/{path}"

    def redact(self, text: str) -> str:
        """Servers echo keys in their errors, whole or half masked."""
        if self.key:
            edge = "" if len(self.key) >= 8 else r"\b"  # a short one may be part of any word
            text = re.sub(edge + re.escape(self.key) + edge, "[key]", text)
        return re.sub(r"\bsk-[\w*.-]{8,}", "[key]", text)


def find_endpoint(
    model_name: str, base_url: str | None, api_key: str | None, api: str | None = None
) -> Endpoint:
    keys = _keys()
    of_api = _variable(_URL_VARIABLES[api]) if api in _VERSIONS else None
    text = base_url or of_api or _variable("OPENAI_BASE_URL")
    if not text:
        text, api = _providers_url(model_name, api_key, api, keys)
    url, version, api_in_path = _parsed(text, model_name)
    server = "azure" if version or azure.is_azure(urlsplit(url).hostname or "") else server_at(url)
    url = azure.completed(url, version) if server == "azure" else url
    api = api or api_in_path or _usual_api(server, url, model_name)
    if api in _VERSIONS and not re.search(r"/v\d", urlsplit(url).path):
        url += f"/{_VERSIONS[api]}"
    key, missing = _key_for(url, api, model_name, api_key, keys)
    if key and not re.fullmatch(r"[ -~]+", key := key.strip()):
        raise ModelSetupError("The API key holds a line break or a non-ASCII letter.", model_name)
    return Endpoint(url, key, missing, server, api, version)


def _providers_url(
    model_name: str, api_key: str | None, api: str | None, keys: dict[str, str | None]
) -> tuple[str, str | None]:
    """The URL that a name stands for, and the API if that follows too."""
    named = next((each for each, prefix in _NAMES.items() if re.match(prefix, model_name)), None)
    maker = api if api in _VERSIONS else named or "openai"
    spare = keys["openrouter"] and not (keys["openai"] and keys[maker])
    routed = _is_openrouters(api_key) if api_key else spare
    if routed and api not in _VERSIONS and not model_name.startswith(("gemini/", "azure/")):
        return _URLS["openrouter"], api
    if maker == "openai":
        return _URLS[maker], api
    if not (url := _variable(_URL_VARIABLES[maker]) or _URLS.get(maker)):
        message = f"{model_name} needs its address: set AZURE_OPENAI_ENDPOINT, or give a base URL."
        raise ModelSetupError(message, model_name)
    if maker == "gemini" and api == "chat" and url == _URLS[maker]:
        url += "/openai"
    return url, api or (maker if maker in _VERSIONS else None)


def _usual_api(server: str, url: str, model_name: str) -> str:
    if server == "gemini" and not url.endswith("/openai"):
        return "gemini"
    needed = server in ("openai", "azure") and re.search(NEEDS_RESPONSES, model_name.lower())
    return "responses" if needed and not azure.deployment_in(url) else "chat"


def _key_for(
    url: str, api: str, model_name: str, given: str | None, keys: dict[str, str | None]
) -> tuple[str | None, str | None]:
    """The key, or what to say if one is needed and there is none."""
    host, secure = urlsplit(url).hostname or "", url.startswith("https://")
    trusted = _variable("GAZE_ALLOW_CUSTOM_BASE_URL") == "1"
    usual = keys[api] if api in _VERSIONS else keys["openai"] or keys["openrouter"]
    shared = usual if trusted else None
    if server := "azure" if azure.is_azure(host) else HOSTS.get(host):
        if not secure:
            raise ModelSetupError(f"{host} must be reached over https.", model_name)
        key = given or keys[server] or shared
        wanted = _KEY_VARIABLES[server][0] + (" or OPENROUTER_API_KEY" * (url == _URLS["openai"]))
        advice = f"No API key for {host}. Set {wanted}, or give the base URL of your own server."
        return key, None if key else advice
    if key := given or _variable("GAZE_API_KEY"):
        return key, None
    if is_loopback(host) or (trusted and secure):
        return shared, None
    raise ModelSetupError(
        f"{host} is not a known provider, so it gets no provider's key. Give it its own with "
        "api_key= or GAZE_API_KEY (any text will do if it checks none). To send it your "
        "provider's key, use https and set GAZE_ALLOW_CUSTOM_BASE_URL=1.",
        model_name,
    )


def _keys() -> dict[str, str | None]:
    keys = {
        provider: next(filter(None, map(_variable, names)), None)
        for provider, names in _KEY_VARIABLES.items()
    }
    if _is_openrouters(keys["openai"]):  # programs often keep that key in OPENAI_API_KEY
        keys |= {"openai": None, "openrouter": keys["openrouter"] or keys["openai"]}
    return keys


def _parsed(text: str, model_name: str) -> tuple[str, str | None, str | None]:
    """The base URL, its `api-version`, and the API whose path it ended with."""
    try:
        url = urlsplit(text.strip())
        usable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ModelSetupError("A base URL looks like http://localhost:8000/v1.", model_name)
    version = re.fullmatch(r"api-version=([\w.-]+)", url.query, re.ASCII)
    if url.username or url.password or (url.query and not version) or url.fragment:
        raise ModelSetupError(
            "A base URL may hold no password, and no query but Azure's api-version. "
            "Give a key as api_key= or GAZE_API_KEY.",
            model_name,
        )
    base = url._replace(query="").geturl().rstrip("/")
    path = next(filter(base.endswith, _PATHS), "")
    return base.removesuffix(path), version[1] if version else None, _PATHS.get(path)


def _is_openrouters(key: str | None) -> bool:
    return (key or "").strip().startswith("sk-or-")


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
