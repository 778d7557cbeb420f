"""The wire forms of one history.

The history is Chat Completions messages, and `requests.py` fits it to a profile. A dialect turns
that body into its API's own, and turns the API's reply into a chat completion for `replies.py`.
"""

from __future__ import annotations

from typing import Protocol

from gaze._util.values import Json
from gaze.models.http.dialects import anthropic, chat, gemini, responses
from gaze.models.http.dialects.common import Asked
from gaze.models.profiles import Api, Profile


class Dialect(Protocol):
    def path(self, model: str, stream: bool) -> str: ...

    def headers(self, key: str | None, body: Json) -> dict[str, str]: ...

    def encode(self, fitted: Json, asked: Asked, profile: Profile) -> Json:
        """The whole request, from the messages, tools and schema that the server is to get."""

    def settings(self, body: Json) -> Json:
        """The `max_tokens`, `temperature`, `seed` and `effort` in a request, each perhaps None."""

    def decode(self, data: Json) -> Json:
        """A reply as a chat completion. Raises `FaultError` if it is no reply."""

    def streamed(self, event: Json) -> tuple[str, bool]:
        """The text in an event of a stream, and whether the reply ends with it."""


DIALECTS: dict[Api, Dialect] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
