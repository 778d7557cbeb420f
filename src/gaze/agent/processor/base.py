"""Users extend `AgenticProcessorBase` to define a task."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from gaze.agent.driver import profile_of
from gaze.agent.harness import Assignment, Harness
from gaze.agent.hooks import SchemaReferee, asks_to_continue, stated_confidence
from gaze.agent.result import AgenticResult
from gaze.agent.setup import Arm, Setup
from gaze.agent.trace import Listener
from gaze.agent.trace.recorder import new_path_in
from gaze.core.config import AgenticConfig, GazeConfig, get_config
from gaze.core.errors import InputError
from gaze.core.geometry import BoxFormat
from gaze.core.types import Turn
from gaze.core.util.blocking import run_blocking
from gaze.core.util.values import Json
from gaze.literature import Literature
from gaze.models.choice import DEFAULT_MODEL, ModelHandle, adapter_for
from gaze.models.names import DefaultName
from gaze.models.profiles import EFFORTS, ProfileLike, profile_for
from gaze.models.protocol import AdapterProtocol
from gaze.specialists.choice import load_segmenter
from gaze.specialists.consultant import SpecialistLike
from gaze.specialists.protocol import Segmenter
from gaze.viewer.inputs import ImageInput, Images, with_prior
from gaze.viewer.scan_cache import ScanCache
from gaze.viewer.tools.catalogue import Catalogue, ToolLike, as_names
from gaze.viewer.tools.toolsets import checked_toolset


class AgenticProcessorBase(ABC):
    """Supply two prompts, a schema and a validator; `analyze` runs the episode.

    No episode affects another, so a processor can run many at once.
    """

    def __init__(
        self,
        model_name: str = DEFAULT_MODEL,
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
        tools: Iterable[ToolLike] = (),
        specialists: Iterable[SpecialistLike] = (),
        mcp_servers: Iterable[str] = (),
        toolset: str = "tools",
        min_tool_calls: int = 0,
        box_format: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        profile: ProfileLike = None,
        api: str | None = None,
        segmenter: Segmenter | str | None = None,
        trace_dir: Path | str | None = None,
        on_event: Listener | None = None,
    ) -> None:
        config = get_config()
        loop = agentic_config or config.agentic
        if reasoning_effort not in EFFORTS:
            raise InputError(f"reasoning_effort is one of {EFFORTS}, not {reasoning_effort!r}.")
        _at_least(1, max_turns=max_turns, max_tokens=max_tokens)
        _at_least(0, temperature=temperature, min_tool_calls=min_tool_calls)
        _at_least(config.image.min_image_size, max_encode_dimension=max_encode_dimension)
        self.model_name = model_name
        self.use_tools = use_tools
        self.toolset = checked_toolset(toolset)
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
        self._segmenter = load_segmenter(segmenter)
        self._literature = Literature(config.search, config.cache)
        self._scans = ScanCache(config.cache.max_scan_bytes)
        if specialists and not (use_tools and self.max_turns > 1):
            raise InputError(
                "A specialist is offered with the viewer, and needs two turns or more."
            )
        self._catalogue = Catalogue(config.image, tools, specialists, mcp_servers)
        self._disabled = as_names(disabled_tools)
        self._catalogue.check_disabled(self._disabled)
        self._adapter, self._adapter_factory = adapter, adapter_factory
        self._server: Json = {"base_url": base_url, "api_key": api_key, "profile": profile}
        self._server |= {"api": api}
        self._model: ModelHandle | None = None

    @abstractmethod
    def get_system_prompt(self, images: list[ImageInput], metadata: Json) -> str:
        """Return who the model is. GAZE adds how tools, boxes and the schema work."""

    @abstractmethod
    def get_user_message(self, images: list[ImageInput], metadata: Json) -> str:
        """Return what the model is asked."""

    @abstractmethod
    def get_response_schema(self) -> Any:
        """Return a Pydantic model, a JSON Schema, a `response_format`, or `None` for any object."""

    @abstractmethod
    def validate_response(self, response: Json) -> bool:
        """Return whether to accept an answer. Edits persist, and the model is told of errors."""

    def should_continue(self, response: Json) -> bool:
        """Return whether a reply asks for another turn."""
        return asks_to_continue(response)

    def calculate_confidence(self, response: Json, turns: list[Turn]) -> float:
        """Return the answer's own `confidence`, or 0.5 if it has none."""
        return stated_confidence(response, turns)

    async def analyze(
        self,
        images: Images = None,
        metadata: Mapping[str, Any] | None = None,
        image_labels: Sequence[str] | None = None,
        *,
        prior: Images = None,
        prior_days: int | None = None,
        exclude: Iterable[str] = (),
    ) -> AgenticResult:
        """Run one episode. `prior` holds the scans of a visit `prior_days` earlier.

        `exclude` names PMIDs, DOIs and URLs that searches must withhold.
        """
        images, labels = with_prior(images, image_labels, prior, prior_days, self._config.image)
        path = self.trace_dir and new_path_in(self.trace_dir)
        harness = harness_of(self)
        assignment = assignment_of(self, images, metadata, labels, exclude)
        return await harness.finish(await harness.begin(assignment, path))

    def analyze_sync(self, *args: Any, **kwargs: Any) -> AgenticResult:
        """Run `analyze` and wait for it. This also works in a notebook, where a loop is running."""
        return run_blocking(self.analyze(*args, **kwargs))

    async def aclose(self) -> None:
        """Close what this processor opened. A given `adapter` stays open: others may share it."""
        self._scans.clear()
        await self._literature.aclose()
        await self._catalogue.aclose()
        if self._model is not None:
            await self._model.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.aclose()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "_create_tool_registry" in vars(cls):  # Its tools would be left out without a word.
            raise InputError(f"{cls.__name__} must pass its tools as `tools=`, not in a registry.")


_KEPT_AS_ATTRIBUTES = (
    *("model_name", "use_tools", "toolset", "use_web_search", "max_turns", "reasoning_enabled"),
    *("reasoning_effort", "enable_caching", "max_encode_dimension", "seed", "max_tokens"),
    *("temperature", "min_tool_calls", "box_format"),
)
_KEPT_PRIVATELY = ("adapter", "adapter_factory", "segmenter", "on_event")
Processor = TypeVar("Processor", bound=AgenticProcessorBase)


def harness_of(processor: AgenticProcessorBase, *, for_policy: bool = False) -> Harness:
    """Return a harness with the processor's present options. For training it has no model."""
    model = None if for_policy else _model_of(processor)
    adapter, config = model.get() if model else processor._adapter, processor._config
    profile = profile_of(adapter)
    if for_policy:  # a trainer holds the tokens of every picture, so none may be dropped
        wanted = processor._server["profile"]
        profile = replace(profile or profile_for(processor.model_name, "", wanted), max_images=None)
    arm = Arm(tools=processor.use_tools, search=processor.use_web_search, toolset=processor.toolset)
    name = processor.model_name
    unnamed = adapter is not None and isinstance(name, DefaultName)
    inline = not profile and adapter is not None and adapter.supports_multipart_tool_content
    setup = Setup(
        arm=arm,
        model=str(_name_of(adapter) if unnamed else name),
        host=urlsplit(str(getattr(adapter, "base_url", ""))).hostname,
        temperature=processor.temperature,
        seed=processor.seed,
        max_tokens=processor.max_tokens,
        max_turns=processor.max_turns,
        reasoning_enabled=processor.reasoning_enabled,
        reasoning_effort=processor.reasoning_effort,
        box_format=processor.box_format,
        max_encode_dimension=processor.max_encode_dimension,
        min_tool_calls=processor.min_tool_calls,
        tools=processor._catalogue.specs(arm.toolset if arm.tools else None, arm.search),
        disabled_tools=processor._disabled,
        segmenter=processor._segmenter.name,
        specialists=processor._catalogue.revisions,
        profile=profile,
        pictures_in_tool_messages=profile.pictures_in_results if profile else bool(inline),
        search=config.search,
        image=config.image,
        loop=config.agentic,
    )
    return Harness(
        setup,
        processor._catalogue,
        processor._literature,
        model,
        processor._on_event,
        processor._segmenter,
        processor._scans,
    )


def assignment_of(
    processor: AgenticProcessorBase,
    images: Images,
    metadata: Mapping[str, Any] | None = None,
    labels: Sequence[str] | None = None,
    exclude: Iterable[str] = (),
) -> Assignment:
    """Return an episode whose prompts, schema and decisions come from the processor's hooks."""
    given, schema = dict(metadata or {}), processor.get_response_schema()

    def prompts(loaded: list[ImageInput]) -> tuple[str, str]:
        system = processor.get_system_prompt(images=loaded, metadata=given)
        return system, processor.get_user_message(images=loaded, metadata=given)

    hooks = processor.validate_response, processor.should_continue, processor.calculate_confidence
    return Assignment(
        images,
        prompts,
        schema,
        labels,
        [exclude] if isinstance(exclude, str) else list(exclude),
        referee=SchemaReferee(schema, *hooks),
    )


def with_max_turns(processor: Processor, max_turns: int | None) -> Processor:
    _at_least(1, max_turns=max_turns)
    mine = copy.copy(processor)
    mine.max_turns = min(max_turns or mine.max_turns, mine._config.agentic.max_turns_limit)
    return mine


def options_of(processor: AgenticProcessorBase) -> Json:
    """Return the keywords that would give another processor the same model and settings."""
    return {
        **{name: getattr(processor, name) for name in _KEPT_AS_ATTRIBUTES},
        **processor._server,
        "disabled_tools": processor._disabled,
        "agentic_config": processor._config.agentic,
        "tools": processor._catalogue.given,
        "specialists": processor._catalogue.specialists,
        "mcp_servers": processor._catalogue.servers,
        **{name: getattr(processor, f"_{name}") for name in _KEPT_PRIVATELY},
    }


def config_of(processor: AgenticProcessorBase) -> GazeConfig:
    return processor._config


def with_options(processor: Processor, options: Json) -> Processor:
    """Return a copy with the same hooks and state, and these keywords in place of its own."""
    mine = copy.copy(processor)
    AgenticProcessorBase.__init__(mine, **options)
    return mine


def _model_of(processor: AgenticProcessorBase) -> ModelHandle:
    if processor._model is None:
        asked = processor.reasoning_enabled, processor.reasoning_effort, processor.enable_caching
        options = {"box_format": processor.box_format, **processor._server}
        by_name = partial(adapter_for, processor.model_name, *asked, **options)
        processor._model = ModelHandle(processor._adapter_factory or by_name, processor._adapter)
    return processor._model


def _name_of(adapter: object) -> str:
    """Return the adapter's `model_name` or, if it has none, the name of its class."""
    if isinstance(name := getattr(adapter, "model_name", None), str) and name:
        return name
    kind = type(adapter)
    return f"{kind.__module__}.{kind.__qualname__}"


def _at_least(least: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not least <= value < math.inf:
            rule = "finite" if value == math.inf else f"at least {least}"
            raise InputError(f"{name} must be {rule}, not {value!r}.")
