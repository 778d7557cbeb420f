"""A dialect writes a conversation in one API's own form, and reads that API's replies.

The history is Chat Completions messages, and `requests.py` fits it to a profile. A dialect turns
that body into its API's own, and turns the API's reply into a chat completion for `replies.py`.
Where the APIs differ only in what they call a thing, `fields.toml` lists their names for it.
"""

from typing import Protocol

from gaze.core.util.values import Json
from gaze.models.http.dialects import anthropic, chat, gemini, ollama, responses
from gaze.models.http.dialects.common import Asked
from gaze.models.profiles import Api, Profile


class Dialect(Protocol):
    def path(self, model: str, stream: bool) -> str: ...

    def headers(self, key: str | None, body: Json) -> dict[str, str]: ...

    def encode(self, fitted: Json, asked: Asked, profile: Profile) -> Json:
        """Return the whole request, given the messages, tools and schema to send."""

    def decode(self, data: Json) -> Json:
        """Return a reply as a chat completion, or raise `FaultError` if it is not a reply."""

    def streamed(self, event: Json) -> tuple[str, bool]:
        """Return the text in an event of a stream, and whether the reply ends with it."""


DIALECTS: dict[Api, Dialect] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "ollama": ollama,
}
