"""Azure OpenAI's two forms of address.

`/openai/v1` is as OpenAI's own. The older form carries `?api-version=`, and for Chat Completions it
has the deployment in its path.
"""

from __future__ import annotations

import re
from urllib.parse import quote, unquote, urlsplit

_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)$")


def is_azure(host: str) -> bool:
    return host.endswith(_HOSTS)


def completed(url: str, version: str | None) -> str:
    """The base URL, from the resource's bare address too."""
    return url if urlsplit(url).path else f"{url}/openai{'' if version else '/v1'}"


def deployment_in(url: str) -> str | None:
    return unquote(found[1]) if (found := _DEPLOYMENT.search(url)) else None


def versioned(url: str, path: str, version: str, model: str) -> str:
    """The address of a request in the older form."""
    base = _DEPLOYMENT.sub("", url)
    if path == "chat/completions" and base.endswith("/openai"):
        base += f"/deployments/{quote(deployment_in(url) or model, safe='')}"
    return f"{base}/{path}{'&' if '?' in path else '?'}api-version={version}"


def key_headers(key: str, version: str | None) -> dict[str, str]:
    """A Microsoft Entra token is a JWT. The older form takes a key only as `api-key`."""
    is_token = key.startswith("eyJ")
    headers = {} if is_token else {"api-key": key}
    return headers | ({"Authorization": f"Bearer {key}"} if is_token or not version else {})
