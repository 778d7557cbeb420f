"""Azure OpenAI has two forms of address.

The form that ends in `/openai/v1` works as OpenAI's does. The other carries `?api-version=`, and
for Chat Completions it has the deployment in its path.
"""

import re
from urllib.parse import quote, unquote, urlsplit

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)$")


def completed(url: str, version: str | None) -> str:
    """Return the base URL, adding its path if the user gave only the resource's host."""
    return url if urlsplit(url).path else f"{url}/openai{'' if version else '/v1'}"


def deployment_in(url: str) -> str | None:
    return unquote(found[1]) if (found := _DEPLOYMENT.search(url)) else None


def versioned(url: str, path: str, version: str, model: str) -> str:
    """Return the address of a request in the form that carries `?api-version=`."""
    base = _DEPLOYMENT.sub("", url)
    if path == "chat/completions" and base.endswith("/openai"):
        base += f"/deployments/{quote(deployment_in(url) or model, safe='')}"
    return f"{base}/{path}{'&' if '?' in path else '?'}api-version={version}"


def key_headers(key: str, version: str | None) -> dict[str, str]:
    """Return the headers that carry a key. The versioned form takes one only as `api-key`."""
    is_token = key.startswith("eyJ")  # a Microsoft Entra token is a JWT, and so starts with this
    headers = {} if is_token else {"api-key": key}
    return headers | ({"Authorization": f"Bearer {key}"} if is_token or not version else {})
