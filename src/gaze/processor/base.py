"""The class that users extend to define a task."""

from __future__ import annotations

import asyncio
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from gaze._util.blocking import run_blocking
from gaze._util.values import Json
from gaze.agent.driver import drive, profile_of
from gaze.agent.episode import Rules
from gaze.agent.result import AgenticResult
from gaze.agent.rollout import Rollout
from gaze.agent.task import Task, answer_format
from gaze.config import AgenticConfig, get_config
from gaze.exceptions import InputError
from gaze.geometry import BoxFormat
from gaze.imaging.inputs import ImageInput, Images, describe_images, load_images
from gaze.imaging.view import Display
from gaze.models.choice import adapter_for
from gaze.models.profiles import Profile, ProfileLike, profile_for
from gaze.models.protocol import AdapterProtocol
from gaze.processor.referee import ProcessorReferee
from gaze.retrieval import Literature
from gaze.schema.coerce import clamp_confidence
from gaze.tools.catalogue import Catalogue, viewer_tools
from gaze.tools.registry import ToolRegistry
from gaze.tools.tool import Tool
from gaze.tools.viewer import Viewer
from gaze.trace import Listener, Recorder
from gaze.trace.recorder import Sink, new_path_in
from gaze.types import Picture, RunConfig, Turn


class AgenticProcessorBase(ABC):
    """Supply two prompts, a schema and a validator; `analyze` runs the episode.

    A processor keeps nothing from one episode to the next, so it can run many at once.
    """

    def __init__(
        self,
        model_name: str = "openai/gpt-4o",
        use_tools: bool = True,
        use_web_search: bool = False,
        max_turns: int | None = None,
        reasoning_enabled: bool = False,
        reasoning_effort: str = "high",
        enable_caching: bool = True,
        disabled_tools: Iterable[str] | None = None,
        adapter_factory: Callable[[], AdapterProtocol] | None = None,
        max_encode_dimension: int | None = None,
        seed: int | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        adapter: AdapterProtocol | None = None,
        agentic_config: AgenticConfig | None = None,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        min_tool_calls: int = 0,
        box_format: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        profile: ProfileLike = None,
        trace_dir: Path | str | None = None,
        on_event: Listener | None = None,
    ) -> None:
        config = get_config()
        loop = agentic_config or config.agentic
        if reasoning_effort not in ("low", "medium", "high"):
            raise InputError(f"reasoning_effort is low, medium or high, not {reasoning_effort!r}.")
        _at_least(1, max_turns=max_turns, max_tokens=max_tokens)
        _at_least(0, temperature=temperature, min_tool_calls=min_tool_calls)
        _at_least(config.image.min_image_size, max_encode_dimension=max_encode_dimension)
        self.model_name = model_name
        self.use_tools = use_tools
        self.use_web_search = use_web_search
        self.max_turns = min(max_turns or loop.default_max_turns, loop.max_turns_limit)
        self.reasoning_enabled = reasoning_enabled
        self.reasoning_effort = reasoning_effort
        self.enable_caching = enable_caching
        self.max_encode_dimension = max_encode_dimension
        self.seed = seed
        self.max_tokens = max_tokens or loop.default_max_tokens
        self.temperature = loop.default_temperature if temperature is None else temperature
        self.min_tool_calls = min_tool_calls
        self.box_format = None if box_format is None else BoxFormat(box_format)
        self.trace_dir = None if trace_dir is None else Path(trace_dir)
        self._config = replace(config, agentic=loop)
        self._on_event = on_event
        self._literature = Literature(config.search, config.cache)
        custom_registry = type(self)._create_tool_registry is not _BUILT_IN_REGISTRY
        self._catalogue = Catalogue(config.image, tools, disabled_tools, custom_registry)
        self._adapter, self._adapter_factory = adapter, adapter_factory
        self._owns_adapter = adapter is None
        self._server: Json = {"base_url": base_url, "api_key": api_key, "profile": profile}
        self._policy: Profile | None = None

    @abstractmethod
    def get_system_prompt(self, images: list[ImageInput], metadata: Json) -> str:
        """Who the model is. How tools, boxes and the schema work is added for you."""

    @abstractmethod
    def get_user_message(self, images: list[ImageInput], metadata: Json) -> str:
        """What the model is asked."""

    @abstractmethod
    def get_response_schema(self) -> Any:
        """A Pydantic model, a JSON Schema, a `response_format`, or `None` for any object."""

    @abstractmethod
    def validate_response(self, response: Json) -> bool:
        """Whether to accept an answer. Edits persist, and what it raises is told to the model."""

    def should_continue(self, response: Json) -> bool:
        """Whether a reply asks for another turn."""
        return bool(response.get("continue", False))

    def calculate_confidence(self, response: Json, turns: list[Turn]) -> float:
        """The answer's own `confidence`, else 0.5."""
        confidence = clamp_confidence(response.get("confidence"))
        return 0.5 if confidence is None else confidence

    async def analyze(
        self,
        images: Images = None,
        metadata: Mapping[str, Any] | None = None,
        image_labels: Sequence[str] | None = None,
        *,
        exclude: Iterable[str] = (),
    ) -> AgenticResult:
        """Run one episode. `exclude` names PMIDs, DOIs and URLs that searches must withhold."""
        path = self.trace_dir and new_path_in(self.trace_dir)
        rollout = await self._begin(images, metadata, image_labels, exclude, path)
        return await drive(rollout, self._model(), self._run_config())

    def analyze_sync(self, *args: Any, **kwargs: Any) -> AgenticResult:
        """`analyze`, blocking. It also works where a loop is running, as in a notebook."""
        return run_blocking(self.analyze(*args, **kwargs))

    async def aclose(self) -> None:
        """Close what this processor opened. A given `adapter` stays open: others may share it."""
        await self._literature.aclose()
        if self._owns_adapter and self._adapter is not None:
            await self._adapter.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.aclose()

    def _create_tool_registry(self, images: list[ImageInput]) -> ToolRegistry | None:
        tools = self._catalogue.offer(images, self.use_tools, self.use_web_search)
        return ToolRegistry(images[0].path if images else None, tools) if tools else None

    def _adapt(self, task: Task) -> Task:
        """Where an experiment's arm makes its changes."""
        return task

    def _for_policy(self, max_turns: int | None = None) -> Self:
        """A copy whose replies come from a trainer. It makes no adapter, and drops no picture."""
        _at_least(1, max_turns=max_turns)
        mine = copy.copy(self)
        mine.max_turns = min(max_turns or self.max_turns, self._config.agentic.max_turns_limit)
        own = profile_of(self._adapter) or profile_for(self.model_name, "", self._server["profile"])
        mine._policy = replace(own, max_images=None)
        return mine

    def _model(self) -> AdapterProtocol:
        if self._adapter is None and self._adapter_factory is not None:
            self._adapter = self._adapter_factory()
        if self._adapter is None:
            reasoning = self.reasoning_enabled, self.reasoning_effort, self.enable_caching
            self._adapter = adapter_for(self.model_name, *reasoning, **self._server)
        return self._adapter

    def _run_config(self) -> RunConfig:
        name = getattr(self._adapter, "model_name", None)
        name = name if isinstance(name, str) and self.model_name == _DEFAULT_MODEL else None
        limits = self.seed, self.max_tokens, self.max_turns
        return RunConfig(name or self.model_name, self.temperature, *limits)

    async def _begin(
        self,
        images: Images,
        metadata: Mapping[str, Any] | None,
        labels: Sequence[str] | None,
        exclude: Iterable[str],
        trace_to: Path | Sink | None,
        **context: Any,
    ) -> Rollout:
        """Everything up to the first request. Evaluation and training start here too."""
        declared = self._policy or profile_of(self._model())
        profile = declared or Profile()
        wanted = self.get_response_schema()
        viewer, scans, described = await asyncio.to_thread(self._open, images, labels, profile)
        loaded, metadata = list(viewer.images), dict(metadata or {})
        registry = self._create_tool_registry(loaded) if self.max_turns > 1 else None
        registry = registry or ToolRegistry()
        excluded = [exclude] if isinstance(exclude, str) else list(exclude)
        registry.attach(viewer, self._literature.excluding(excluded))
        tools = filter(None, map(registry.get_tool, registry.get_tool_names()))
        system = self.get_system_prompt(images=loaded, metadata=metadata)
        user = self.get_user_message(images=loaded, metadata=metadata)
        _check_prompts(system, user)
        loop = self._config.agentic
        limits = loop.max_consecutive_nudges, loop.idle_tool_turns_limit
        task = Task(
            "\n\n".join(filter(None, [system, *(tool.prompt_documentation for tool in tools)])),
            user,
            answer_format(wanted),
            registry.get_tool_schemas(),
            Rules(self.max_turns, self.min_tool_calls, *limits),
            viewer.box_format,
            profile.max_images,
            loop.max_tool_content_chars,
            loop.max_calls_per_turn,
            declared is None and self._model().supports_multipart_tool_content,
        )
        settings = vars(self._run_config()) | {"profile": profile.name, "exclude": excluded}
        settings |= {"display": viewer.display, "image_config": self._config.image}
        settings["reasoning_effort"] = self.reasoning_effort if self.reasoning_enabled else None
        recorder, referee = Recorder(trace_to, self._on_event), ProcessorReferee(self, wanted)
        context |= {
            "settings": settings,
            "images": described,
            "viewer_tools": viewer_tools(registry),
        }
        return Rollout(self._adapt(task), scans, registry, referee, recorder, **context)

    def _open(
        self, images: Images, labels: Sequence[str] | None, profile: Profile
    ) -> tuple[Viewer, list[Picture], list[Json]]:
        config = self._config.image
        size = self.max_encode_dimension or Display.size
        display = Display(size, profile.size_multiple, config.default_jpeg_quality)
        loaded = load_images(images, labels, config, display)
        viewer = Viewer(loaded, config, display, self.box_format or profile.box_format)
        return viewer, viewer.opening_pictures(), describe_images(loaded)


_DEFAULT_MODEL = "openai/gpt-4o"
_BUILT_IN_REGISTRY = AgenticProcessorBase._create_tool_registry


def _at_least(least: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not least <= value < math.inf:
            rule = "finite" if value == math.inf else f"at least {least}"
            raise InputError(f"{name} must be {rule}, not {value!r}.")


def _check_prompts(*prompts: object) -> None:
    for prompt in prompts:
        if not isinstance(prompt, str | None):
            raise InputError(f"A prompt must be text, not a {type(prompt).__name__}.")
