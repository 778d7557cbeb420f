"""These adapters run a model in this process, one request at a time."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

from gaze.core.errors import (
    ContextOverflowError,
    GazeError,
    InputError,
    ModelError,
    ModelSetupError,
)
from gaze.core.geometry import BoxFormat, Size
from gaze.core.types import GenerationLog, Picture
from gaze.core.util.parsing import whole_object
from gaze.core.util.quiet import quiet
from gaze.core.util.values import Json
from gaze.models.embedded.bounds import Bounds
from gaze.models.embedded.decoding import decode
from gaze.models.embedded.family import FAMILIES, embedded_profile
from gaze.models.embedded.grammar import reply_grammar
from gaze.models.embedded.loading import Loaded, ModelSpec, load
from gaze.models.embedded.prompt import encode
from gaze.models.embedded.writer import Sampling, Writer
from gaze.models.envelope import envelope_messages, open_envelope
from gaze.models.messages import ChatRequest, ToolChoice, captioned_views, parts_of
from gaze.models.profiles import Profile
from gaze.models.protocol import Generation


@cache
def _worker(_process_id: int) -> ThreadPoolExecutor:
    """Return this process's one thread for running models. A forked process needs a new one.

    Requests wait in its queue and not on a lock, so they can be cancelled, and they leave the event
    loop's own threads free for tools.
    """
    return ThreadPoolExecutor(1, thread_name_prefix="gaze-model")


class EmbeddedAdapter:
    """This adapter runs a Hugging Face model, text-only or image-text, from a hub id or a folder.

    The `max_string_length`, `max_array_length`, `max_digits` and `max_decimals` of a reply apply
    where its schema sets no limit, and by default grow with the size of the model.
    """

    supports_multipart_tool_content = False
    profile = Profile(name="embedded", box_format=BoxFormat.XYWH_PX)
    _sees: bool | None = None

    def __init__(
        self,
        model_name: str | os.PathLike[str],
        device: str = "auto",
        torch_dtype: Any = "auto",
        trust_remote_code: bool = False,
        load_in_8bit: bool = False,
        load_in_4bit: bool = False,
        use_flash_attention: bool = False,
        max_input_length: int | None = None,
        *,
        reuse_cache: bool = True,
        split_images: bool = False,
        max_string_length: int | None = None,
        max_array_length: int | None = None,
        max_digits: int | None = None,
        max_decimals: int | None = None,
        box_format: str | None = None,
    ) -> None:
        self.model_name = os.fspath(model_name)
        self.max_input_length = max_input_length
        self.reuse_cache = reuse_cache
        bounds = {
            "max_string_length": max_string_length,
            "max_array_length": max_array_length,
            "max_digits": max_digits,
            "max_decimals": max_decimals,
        }
        for name, value in {**bounds, "max_input_length": max_input_length}.items():
            if value is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}.")
        if not self.model_name.strip():
            raise InputError("Name a model: a Hugging Face id such as ORG/NAME, or a folder.")
        if load_in_8bit and load_in_4bit:
            raise InputError("Choose load_in_8bit or load_in_4bit, not both.")
        self._bounds = {name: value for name, value in bounds.items() if value is not None}
        self._source = ModelSpec(
            name=self.model_name,
            device=device,
            dtype=torch_dtype,
            trust_remote_code=trust_remote_code,
            bits=8 if load_in_8bit else 4 if load_in_4bit else None,
            flash_attention=use_flash_attention,
            split_images=split_images,
        )
        self._model: Loaded | None = None
        if self.profile is EmbeddedAdapter.profile:  # a subclass may have its own
            self.profile = embedded_profile(self.model_name)
        if box_format is not None:
            self.profile = replace(self.profile, box_format=BoxFormat(box_format))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_model": None}

    async def generate_chat(
        self,
        messages: list[Json],
        max_tokens: int,
        temperature: float,
        tools: list[Json] | None = None,
        response_format: Json | None = None,
        stream: bool = False,
        seed: int | None = None,
        tool_choice: ToolChoice = "auto",
        views: Mapping[int, Size] | None = None,
        montages: Mapping[int, Picture] | None = None,
    ) -> Generation | AsyncIterator[str]:
        """Continue a conversation. A stream gives the text as written, envelope and all."""
        if max_tokens < 1:
            raise InputError(f"max_tokens must be at least 1, not {max_tokens}.")
        views = captioned_views(messages) if views is None else views
        request = ChatRequest(
            list(messages), tools, tool_choice, response_format, views, montages or {}
        )
        sampling = Sampling(max_tokens, temperature, seed, threading.Event())
        if stream:
            return self._stream(request, sampling)
        try:
            return await self._submit(request, sampling)
        finally:
            sampling.stop.set()

    async def aclose(self) -> None:
        """Let go of the model. Its memory is freed once no adapter holds it."""
        self._model = None

    def _submit(self, request: ChatRequest, sampling: Sampling) -> asyncio.Future[Generation]:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(_worker(os.getpid()), self._run, request, sampling)

    async def _stream(self, request: ChatRequest, sampling: Sampling) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()

        def send(piece: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        reply = self._submit(request, replace(sampling, on_text=send))
        reply.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            await reply
        finally:
            sampling.stop.set()
            reply.cancel()

    def _run(self, request: ChatRequest, sampling: Sampling) -> Generation:
        model = self._load_for(request)
        try:
            with quiet():
                return self._reply(model, request, sampling)
        except GazeError:
            raise
        except Exception as error:  # memory ran out, say, or the chat template refused
            raise ModelError(f"{self.model_name} failed: {error}", self.model_name) from error

    def _load_for(self, request: ChatRequest) -> Loaded:
        name = self.model_name
        parts = (part for message in request.messages for part in parts_of(message))
        shown = any(part.get("type") == "image_url" for part in parts)
        if shown and self._sees is False:
            advice = "Use HuggingFaceVLMAdapter with an image-text model."
            raise ModelError(f"HuggingFaceAdapter cannot take pictures. {advice}", name)
        model = self._model = self._model or load(self._source)
        if (shown or self._sees) and not model.sees:
            advice = "Choose an image-text model."
            raise ModelSetupError(f"{name} is text-only and cannot take pictures. {advice}", name)
        return model

    def _reply(self, model: Loaded, request: ChatRequest, sampling: Sampling) -> Generation:
        inputs = prompt_of(model, request.messages, request.tools)
        length = inputs["input_ids"].shape[1]
        limits = [self.max_input_length, model.context and model.context - 1]
        if length > (limit := min(filter(None, limits), default=length)):
            message = f"The prompt has {length} tokens, and {model.name} is limited to {limit}."
            raise ContextOverflowError(message, model.name)
        if model.context and length + sampling.max_tokens > model.context:
            sampling = replace(sampling, max_tokens=model.context - length)

        bounds = replace(Bounds.for_model(model.parameters), **self._bounds)
        grammar = reply_grammar(request, self.profile.box_format, bounds)
        writer = Writer(model.vocabulary, grammar, sampling, bounds.max_decimals)
        cached = decode(model, inputs, writer, self.reuse_cache)

        repairs = []
        if grammar and bounds.max_string_length in _lengths(whole_object(writer.text)):
            repairs.append(f"ended a string at max_string_length ({bounds.max_string_length})")
        reason = "stop" if writer.complete else "length"
        log = GenerationLog(length, writer.count, reason, cached_tokens=cached, repairs=repairs)
        sent = {name: getattr(sampling, name) for name in ("max_tokens", "temperature", "seed")}
        log = replace(log, model=self.model_name, sent=sent)
        if not request.tools:
            return writer.text, None, log
        turn = sum(message["role"] == "assistant" for message in request.messages)
        return *open_envelope(writer.text, f"call_{turn}"), log


class HuggingFaceAdapter(EmbeddedAdapter):
    """This adapter runs a text-only causal language model in this process."""

    _sees = False


class HuggingFaceVLMAdapter(EmbeddedAdapter):
    """This adapter runs an image-text model in this process."""

    _sees = True


def prompt_of(model: Loaded, messages: list[Json], tools: list[Json] | None) -> Any:
    """Return all that the model reads before it replies, as its input tensors."""
    detailed = model.parameters >= FAMILIES["reads_long_listings"]
    return encode(model, envelope_messages(messages, tools, detailed=detailed))


def _lengths(value: Any) -> Iterator[int]:
    """Yield the length of every string in a JSON value."""
    if isinstance(value, str):
        yield len(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lengths(item)
