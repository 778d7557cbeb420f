"""A harness holds a setup with its model, tools and caches. Every episode begins in one."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gaze.agent.driver import drive
from gaze.agent.hooks import Referee, SchemaReferee
from gaze.agent.result import AgenticResult
from gaze.agent.rollout import Rollout
from gaze.agent.setup import Setup
from gaze.agent.task import Task
from gaze.agent.trace import Listener, Recorder, Sink
from gaze.agent.trace.events import CaseName, EpisodeSettings, Start
from gaze.core.errors import InputError
from gaze.core.schema.answer_format import answer_format
from gaze.core.types import Picture
from gaze.literature import Literature
from gaze.models.choice import ModelHandle
from gaze.models.profiles import Profile
from gaze.scans.patient import Patient
from gaze.specialists.choice import DEFAULT_SEGMENTER
from gaze.specialists.protocol import Segmenter
from gaze.viewer.inputs import ImageInput, Images
from gaze.viewer.scan_cache import ScanCache, SharedScans
from gaze.viewer.tools.catalogue import SEGMENTING, Catalogue, Offer, ToolLike
from gaze.viewer.tools.opening import opening_pictures, visit_notes, with_starting_slice
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.revisions import revisions_of
from gaze.viewer.tools.toolsets import ImageKinds
from gaze.viewer.tools.viewer import Viewer

_NO_PROFILE = Profile()


@dataclass(frozen=True)
class Assignment:
    """An assignment holds the images, the prompts and the schema of one episode."""

    images: Images
    prompts: Callable[[list[ImageInput]], tuple[str | None, str | None]]
    """Given the loaded images, this returns the system prompt and the user's message."""
    schema: Any = None
    labels: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    tools: Sequence[ToolLike] = ()
    """These tools are offered besides those of the harness."""
    referee: Referee | None = None
    case: CaseName | None = None
    served: str | None = None
    """If a client makes the calls with its own model, this names the protocol, such as MCP."""


@dataclass(frozen=True)
class Harness:
    setup: Setup
    catalogue: Catalogue
    literature: Literature
    model: ModelHandle | None = None
    """This is `None` if a trainer or a client supplies the replies."""
    on_event: Listener | None = field(default=None, compare=False)
    segmenter: Segmenter = field(default=DEFAULT_SEGMENTER, compare=False)
    scans: ScanCache = field(default_factory=ScanCache, compare=False)

    async def begin(self, assignment: Assignment, trace_to: Path | Sink | None = None) -> Rollout:
        """Load the images, start the trace, and return a rollout that holds the first request."""
        setup, profile = self.setup, self.setup.profile or _NO_PROFILE
        shared, viewer, scans = await asyncio.to_thread(self._open, assignment, profile)
        offer = self._offer(assignment, shared.patient)
        registry = ToolRegistry(tools=offer.tools, max_history=1 if assignment.served else 100)
        registry.attach(viewer, self.literature.excluding(assignment.exclude))
        recorded = () if self.segmenter.name == DEFAULT_SEGMENTER.name else SEGMENTING
        registry.replayable = replayable = [n for n in offer.built_in if n not in recorded]
        scans = with_starting_slice(viewer, scans) if replayable else scans
        system, user = assignment.prompts(list((viewer.scans or shared).images))
        for prompt in (system, user):
            if not isinstance(prompt, str | None):
                raise InputError(f"A prompt must be text, not a {type(prompt).__name__}.")
        if notes := visit_notes(shared.patient):
            user = "\n\n".join(filter(None, (notes, user)))
        task = Task(
            "\n\n".join(
                filter(None, [system, *(tool.prompt_documentation for tool in offer.tools)])
            ),
            user,
            answer_format(assignment.schema),
            [tool._listing for tool in offer.tools],
            setup.rules,
            viewer.box_format,
            profile.max_images,
            setup.loop.max_tool_content_chars,
            setup.loop.max_calls_per_turn,
            setup.pictures_in_tool_messages,
            setup.arm.free_text,
            setup.arm.withhold,
            profile.schema_with_tools,
        )
        sampling = vars(setup.sampling(assignment.case.repeat if assignment.case else 0))
        settings = EpisodeSettings(
            **({"model_name": setup.model} if assignment.served else sampling),
            profile=None if assignment.served else profile.name,
            exclude=assignment.exclude,
            display=viewer.display,
            image_config=setup.image,
            reasoning_effort=setup.reasoning_effort if setup.reasoning_enabled else None,
        )
        start = Start(
            case=assignment.case,
            served=assignment.served,
            settings=settings,
            images=shared.described,
            viewer_tools=replayable,
            task=task,
            scans=len(scans),
            edition=setup.edition,
            revisions=revisions_of(shared.patient, replayable),
            specialists=dict(setup.specialists) or None,
        )
        recorder = Recorder(start, trace_to, self.on_event)
        referee = assignment.referee or SchemaReferee(assignment.schema)
        rollout = Rollout(task, scans, registry, referee, recorder)
        viewer.views = rollout.views
        return rollout

    async def finish(self, rollout: Rollout) -> AgenticResult:
        """Step a rollout to its end with the model's replies."""
        assert self.model is not None
        case = rollout.recorder.start.case
        return await drive(
            rollout, self.model.get(), self.setup.sampling(case.repeat if case else 0)
        )

    async def aclose(self) -> None:
        self.scans.clear()
        await self.literature.aclose()
        await self.catalogue.aclose()
        if self.model is not None:
            await self.model.aclose()

    def _open(
        self, assignment: Assignment, profile: Profile
    ) -> tuple[SharedScans, Viewer, list[Picture]]:
        config, display = self.setup.image, self.setup.display
        shared = self.scans.load(assignment.images, assignment.labels, config, display)
        box_format = self.setup.box_format or profile.box_format
        viewer = Viewer(lambda: shared.patient, config, display, box_format, self.segmenter, shared)
        room = profile.max_images and profile.max_images - 1  # A tool's picture must still fit.
        pictures = opening_pictures(viewer, shared.images, room)
        if self.setup.arm.withhold == "scan":  # A user's tools and prompts must not see it either.
            blank = shared.blank(display)
            viewer = Viewer(
                lambda: blank.patient, config, display, box_format, self.segmenter, blank
            )
        return shared, viewer, pictures

    def _offer(self, assignment: Assignment, patient: Patient) -> Offer:
        arm, disabled = self.setup.arm, self.setup.disabled_tools
        if not arm.has_model:
            return Offer(tuple(self.catalogue.consulting))
        if self.setup.max_turns == 1:
            return Offer()
        toolset = arm.toolset if arm.tools and patient.series else None
        offer = self.catalogue.offer(toolset, ImageKinds.of(patient), arm.search, disabled)
        if not assignment.tools:
            return offer
        return self.catalogue.offer_of([*offer.tools, *assignment.tools], disabled)
