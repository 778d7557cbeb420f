"""This module decides which server to call, in which API, and which key may be sent to it.

A provider's key goes to that provider's host, over https. `GAZE_ALLOW_CUSTOM_BASE_URL=1` lets it
go elsewhere. Any other server gets the key that the user gave for it.

With no base URL, the model's name and the keys that are set choose the provider. A base URL speaks
Chat Completions unless its address or the user says otherwise.

Azure OpenAI has two forms of address. The one that ends in `/openai/v1` works as OpenAI's does. The
other carries `?api-version=`, and for Chat Completions it has the deployment in its path.
"""

import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote, urlsplit

from gaze.core.errors import ModelSetupError
from gaze.core.util.data_files import read_data
from gaze.core.util.http import is_loopback

_DATA = read_data(__file__, "providers.toml")
_PROVIDERS = _DATA["providers"]
_MODEL_NAMES = {name: each["models"] for name, each in _PROVIDERS.items() if "models" in each}
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)$")
_OWN_APIS = [name for name, provider in _PROVIDERS.items() if "api_version" in provider]


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(repr=False)
    missing: str | None
    """If a key is needed and there is none, the first request fails with this message."""
    server: str
    api: str
    azure_version: str | None

    def address(self, path: str, model: str) -> str:
        if path.startswith("/"):  # Ollama's own API lies beside /v1
            return self.url.removesuffix("/v1") + path
        if not self.azure_version:
            return f"{self.url}/{path}"
        base = _DEPLOYMENT.sub("", self.url)
        if path == "chat/completions" and base.endswith("/openai"):
            base += f"/deployments/{quote(deployment_in(self.url) or model, safe='')}"
        return f"{base}/{path}{'&' if '?' in path else '?'}api-version={self.azure_version}"

    def azure_headers(self, key: str) -> dict[str, str]:
        """Return the headers that carry a key. The versioned form takes one only as `api-key`."""
        bearer = {"Authorization": f"Bearer {key}"}
        if key.startswith("eyJ"):  # a Microsoft Entra token is a JWT, and so starts with this
            return bearer
        return {"api-key": key} | ({} if self.azure_version else bearer)

    def redact(self, text: str) -> str:
        """Blank out keys, because servers echo them in their errors, whole or half masked."""
        if self.key:
            edge = "" if len(self.key) >= 8 else r"\b"  # a short one may be part of any word
            text = re.sub(edge + re.escape(self.key) + edge, "[key]", text)
        return re.sub(r"\bsk-[\w*.-]{8,}", "[key]", text)


def find_endpoint(
    model_name: str, base_url: str | None, api_key: str | None, api: str | None = None
) -> Endpoint:
    named_url = _variable(_PROVIDERS[api]["url_variable"]) if api in _OWN_APIS else None
    if not (text := base_url or named_url or _variable("OPENAI_BASE_URL")):
        text, api = _default_url(model_name, api_key, api)
    url, version, api_in_path = _parsed(text, model_name)
    server = _provider_at(url) or _DATA["ports"].get(str(urlsplit(url).port), "generic")
    if version or server == "azure":
        server = "azure"
        if not urlsplit(url).path:  # the user gave only the resource's host
            url += "/openai" if version else "/openai/v1"
    api = api or api_in_path or _usual_api(server, url, model_name)
    if api in _OWN_APIS and not re.search(r"/v\d", urlsplit(url).path):
        url += f"/{_PROVIDERS[api]['api_version']}"
    key, missing = _key_for(url, api, model_name, api_key)
    if key and not re.fullmatch(r"[ -~]+", key := key.strip()):
        raise ModelSetupError("The API key holds a line break or a non-ASCII letter.", model_name)
    return Endpoint(url, key, missing, server, api, version)


def deployment_in(url: str) -> str | None:
    return unquote(found[1]) if (found := _DEPLOYMENT.search(url)) else None


def _default_url(model_name: str, api_key: str | None, api: str | None) -> tuple[str, str | None]:
    """Return the URL that a model's name stands for, and the API if that follows too."""
    named = (name for name, start in _MODEL_NAMES.items() if re.match(start, model_name))
    maker = api if api and api in _OWN_APIS else next(named, "openai")
    keys = _keys()
    needs_router = keys["openrouter"] and not (keys["openai"] and keys[maker])
    routed = _is_openrouters(api_key) if api_key else needs_router
    if routed and api not in _OWN_APIS and not model_name.startswith(("gemini/", "azure/")):
        maker = "openrouter"
    provider = _PROVIDERS[maker]
    if not (url := _variable(provider.get("url_variable", "")) or provider.get("url")):
        message = f"{model_name} needs its address: set AZURE_OPENAI_ENDPOINT, or give a base URL."
        raise ModelSetupError(message, model_name)
    if maker == "gemini" and api == "chat" and url == provider["url"]:
        url += "/openai"
    return url, api or (maker if maker in _OWN_APIS else None)


def _provider_at(url: str) -> str | None:
    host = urlsplit(url).hostname or ""
    return next((name for known, name in _DATA["hosts"].items() if fnmatchcase(host, known)), None)


def _usual_api(server: str, url: str, model_name: str) -> str:
    if server == "gemini" and not url.endswith("/openai"):
        return "gemini"
    at_openai = server in ("openai", "azure") and not deployment_in(url)
    needed = at_openai and re.search(_DATA["needs_responses"], model_name.lower())
    return "responses" if needed else "chat"


def _key_for(url: str, api: str, model: str, given: str | None) -> tuple[str | None, str | None]:
    """Return the key to send, and what to say if one is needed and there is none."""
    host, secure, keys = urlsplit(url).hostname or "", url.startswith("https://"), _keys()
    trusted = _variable("GAZE_ALLOW_CUSTOM_BASE_URL") == "1"
    usual = keys[api] if api in _OWN_APIS else keys["openai"] or keys["openrouter"]
    shared = usual if trusted else None
    if provider := _provider_at(url):
        if not secure:
            raise ModelSetupError(f"{host} must be reached over https.", model)
        key, wanted = given or keys[provider] or shared, _PROVIDERS[provider]["key_variables"][0]
        if url == _PROVIDERS["openai"]["url"]:
            wanted += " or OPENROUTER_API_KEY"
        advice = f"Set {wanted}, or give the base URL of your own server."
        return key, None if key else f"There is no API key for {host}. {advice}"
    if key := given or _variable("GAZE_API_KEY"):
        return key, None
    if is_loopback(url) or (trusted and secure):
        return shared, None
    raise ModelSetupError(
        f"{host} is not a known provider, so it gets no provider's key. Give it its own with "
        "api_key= or GAZE_API_KEY (any text will do if it checks none). To send it your "
        "provider's key, use https and set GAZE_ALLOW_CUSTOM_BASE_URL=1.",
        model,
    )


def _keys() -> dict[str, str | None]:
    keys = {name: _variable(*each["key_variables"]) for name, each in _PROVIDERS.items()}
    if _is_openrouters(keys["openai"]):  # programs often keep that key in OPENAI_API_KEY
        keys |= {"openai": None, "openrouter": keys["openrouter"] or keys["openai"]}
    return keys


def _parsed(text: str, model_name: str) -> tuple[str, str | None, str | None]:
    """Return the base URL, its `api-version`, and the API whose path it ended with."""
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
    path = next(filter(base.endswith, _DATA["paths"]), "")
    return base.removesuffix(path), version[1] if version else None, _DATA["paths"].get(path)


def _is_openrouters(key: str | None) -> bool:
    return (key or "").strip().startswith("sk-or-")


def _variable(*names: str) -> str | None:
    """Return the value of the first of these environment variables that is not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
