"""A plan joins a benchmark and a harness. It checks each case's task, and can run any case."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from gaze.agent.harness import Assignment, Harness
from gaze.agent.hooks import SchemaReferee
from gaze.agent.processor import AgenticProcessorBase, SimpleProcessor, harness_of
from gaze.agent.processor.base import assignment_of, with_options
from gaze.agent.rollout import Rollout
from gaze.agent.setup import Arm
from gaze.agent.trace import Recorder, Sink
from gaze.agent.trace.events import CaseName, Failed, Outcome, Start
from gaze.core.errors import AgenticProcessingError, FatalAPIError, InputError, ModelSetupError
from gaze.core.schema.answer_format import answer_format
from gaze.core.schema.walk import expand
from gaze.core.types import Cause
from gaze.core.util.values import Json, dumps, json_text, shorten
from gaze.datasets.base import Benchmark, CaseTask
from gaze.datasets.truth import images_of
from gaze.runs import specialist_only
from gaze.runs.custom_task import CustomTask, variables_of
from gaze.scoring.case import Case
from gaze.viewer.inputs import ImageInput, blanked, load_images
from gaze.viewer.tools.catalogue import as_names

_READ_FROM = {
    "diagnosis": ("diagnoses", "diagnosis", "probabilities", "text"),
    "present": ("probabilities", "diagnoses", "diagnosis"),
    "answer": ("answer", "text"),
    "caption": ("caption", "text"),
    "report": ("report", "impression", "text"),
}
"""The fields of an answer that `prediction_of` reads for each kind of truth."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    benchmark: Benchmark
    harness: Harness
    custom: CustomTask = field(default_factory=CustomTask)

    def task(self, case: Case) -> CaseTask:
        return self.custom.applied(self.benchmark.task(case.blind()), case)

    def check_tasks(self, cases: Sequence[Case]) -> str:
        """Check every case's task, and return a digest of all that the tasks ask.

        A disabled tool that no case has is refused, as is a task that leaves nothing to score.
        """
        digest, names, catalogue = hashlib.sha256(), set[str](), self.harness.catalogue
        schema_of_model = cache(answer_format)
        checked, warned = set[bytes](), set[str]()
        for case in cases:
            task = self.task(case)
            tools = {t.name: (t.description, t.schema) for t in catalogue.convert(task.tools)}
            schema = schema_of_model(task.schema) if isinstance(task.schema, type) else task.schema
            digest.update(dumps([task.system, task.user, schema, tools]))
            digest.update(dumps(variables_of(case)) if self.custom.processor else b"")
            names.update(tools)
            if (kind := dumps([schema, _truths_of(case)])) not in checked:
                checked.add(kind)
                _check_scored_fields(self.benchmark, case, task.schema, warned)
        catalogue.check_disabled(self.harness.setup.disabled_tools, names)
        if self.custom.processor:  # Its prompts need the images, so one case stands for all.
            first, setup = self._assignment(cases[0], 0), self.harness.setup
            images = load_images(first.images, first.labels, setup.image, setup.display)
            if setup.arm.withhold == "scan":
                images = [blanked(each, setup.display) for each in images]
            digest.update(dumps(first.prompts(images)))
        return digest.hexdigest()

    async def begin(self, case: Case, repeat: int = 0, to: Path | Sink | None = None) -> Rollout:
        return await self.harness.begin(self._assignment(case, repeat), to)

    def _assignment(self, case: Case, repeat: int) -> Assignment:
        task = self.task(case)
        assignment = Assignment(
            images_of(case),
            lambda _: (task.system, task.user),
            task.schema,
            labels=case.labels or None,
            exclude=case.exclude,
            tools=task.tools,
            case=CaseName(case.id, repeat, self.harness.setup.arm.name),
        )
        if not self.harness.setup.arm.has_model:
            return replace(assignment, schema=specialist_only.SCHEMA)
        if (processor := self.custom.processor) is None:
            return assignment
        hooks = assignment_of(processor, None, variables_of(case))

        def prompts(images: list[ImageInput]) -> tuple[str, str]:
            system, user = hooks.prompts(images)
            return self.custom.prompts(system or "", user or "", case)

        assert isinstance(hooks.referee, SchemaReferee)
        referee = replace(hooks.referee, schema=task.schema)
        return replace(assignment, prompts=prompts, referee=referee)

    async def run(self, case: Case, repeat: int, to: Path | Sink) -> Outcome:
        """Run a case and return its outcome. Raise only if no other case could run either."""
        try:
            rollout = await self.begin(case, repeat, to)
        except (InputError, FileNotFoundError) as error:
            return record_failure(case, repeat, Cause.BAD_INPUT, str(error), to)
        try:
            with suppress(AgenticProcessingError):
                if self.harness.setup.arm.has_model:
                    await self.harness.finish(rollout)
                else:
                    await specialist_only.answer_alone(rollout, case.blind())
        except (FatalAPIError, ModelSetupError, ImportError, OSError):
            raise
        except Exception:  # The trace records the error, and resuming tries the case again.
            if not rollout.recorder.sealed:
                raise
        assert rollout.recorder.outcome is not None
        return rollout.recorder.outcome


def make_plan(
    benchmark: Benchmark,
    arm: Arm,
    options: Json,
    *,
    custom: CustomTask | None = None,
    for_policy: bool = False,
) -> tuple[Plan, AgenticProcessorBase]:
    """Return a plan and the processor that holds its options. The benchmark sets the task."""
    fixed: Json = {"use_tools": arm.tools, "use_web_search": arm.search, "toolset": arm.toolset}
    fixed["disabled_tools"] = None  # They may name a task's own tools, which no processor knows.
    if arm.free_text:
        fixed["max_turns"] = 1
    if for_policy and not arm.has_model:
        raise InputError(f"The {arm.name} arm has no model to train.")
    custom = custom or CustomTask()
    if custom.processor is None:
        processor: AgenticProcessorBase = SimpleProcessor(
            system_prompt="", user_message="", **options | fixed
        )
    else:
        processor = with_options(custom.processor, options | fixed)
        custom = replace(custom, processor=processor)
    harness = harness_of(processor, for_policy=for_policy or not arm.has_model)
    setup = replace(harness.setup, arm=arm, disabled_tools=as_names(options.get("disabled_tools")))
    if benchmark.keeps_burned_in_text:
        setup = replace(setup, image=replace(setup.image, keep_burned_in_text=True))
    return Plan(benchmark, replace(harness, setup=setup), custom), processor


def record_failure(case: Case, repeat: int, cause: Cause, error: str, to: Path | Sink) -> Failed:
    """Write the trace of a case that never reached the model."""
    failure = Failed(cause=cause, error=error)
    Recorder(Start(case=CaseName(case.id, repeat)), to).finish(failure)
    return failure


def _truths_of(case: Case) -> list[str]:
    """Return the kinds of truth that a case has."""
    truths = [name for name in _READ_FROM if getattr(case, name)]
    needs_boxes = case.boxes is not None or case.mask or case.response or case.new_only
    return [*truths, "boxes"] if needs_boxes else truths


def _check_scored_fields(
    benchmark: Benchmark, case: Case, schema: object, warned: set[str]
) -> None:
    """Refuse a schema that leaves nothing to score, and warn once of one that leaves out a part."""
    if (form := answer_format(schema)) is None:
        return
    nodes = expand(form["schema"], form["schema"])
    fields = dict.fromkeys(name for node in nodes for name in node.get("properties", ()))
    asked = {
        repr(names[0]): any(name in fields for name in names)
        for truth, names in _READ_FROM.items()
        if truth in _truths_of(case)
    }
    if "boxes" in _truths_of(case):
        asked['an array marked "format": "box"'] = '"format":"box"' in json_text(form["schema"])
    if not fields or all(asked.values()):  # A schema that names no field leaves them to the prompt.
        return
    lacks = " and ".join(name for name, found in asked.items() if not found)
    has = shorten(", ".join(fields), 200)
    fault = f"is scored on {lacks}, but its task's schema has only: {has}."
    if not any(asked.values()) and type(benchmark).score is Benchmark.score:
        raise InputError(f"Case {case.id} {fault} Rename the field, or define `score`.")
    if fault not in warned:
        warned.add(fault)
        _log.warning("Case %s %s Those metrics will mean nothing.", case.id, fault)
