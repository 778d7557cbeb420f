"""`train` checks its input before a model is loaded, runs the stages and writes the summary."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gaze.core.config import get_config
from gaze.core.errors import GazeError, InputError, import_extra
from gaze.core.util.blocking import run_blocking
from gaze.core.util.values import Json, dumps
from gaze.datasets.base import Benchmark
from gaze.exports import export
from gaze.exports.job import scoring_at_least
from gaze.models.choice import IN_PROCESS
from gaze.runs.episodes import StoredEpisode
from gaze.runs.folder import RunFolder
from gaze.runs.run import Run
from gaze.runs.selection import check_images, fingerprint
from gaze.scoring.case import Case
from gaze.training.attempt import Attempt, Reward
from gaze.training.environment import Environment
from gaze.training.rewards.benchmark import BenchmarkReward
from gaze.training.trainer.policy import Policy
from gaze.training.trainer.recipe import SETTINGS, Recipe, TrainingFolder, TrainingProgress

_LIBRARIES = ("torch", "accelerate", "datasets", "matplotlib", "peft", "trl")
_OF_A_SERVER = ("base_url", "api_key", "profile", "adapter", "adapter_factory")


def train(
    cases: str | Path | Benchmark,
    out: Path | str,
    *,
    model: str,
    steps: int = 100,
    from_run: Path | str | None = None,
    min_score: float = 0.5,
    fine_tuning_steps: int | None = None,
    group_size: int = 8,
    batch_size: int = 4,
    learning_rate: float = 2e-5,
    fine_tuning_rate: float = 2e-4,
    lora_rank: int = 16,
    temperature: float = 1.0,
    seed: int = 0,
    save_every: int = 10,
    data: Path | str | None = None,
    benchmark_options: Mapping[str, Any] | None = None,
    metrics: Mapping[str, float] | Sequence[str] | None = None,
    reward: Reward | None = None,
    on_progress: Callable[[TrainingProgress], object] | None = None,
    **processor_options: Any,
) -> Json:
    """Train `model` into the folder `out`, or resume it there, and return the summary.

    It is fine-tuned on the episodes of `from_run` that reach `min_score`, if a run is given, and
    then takes `steps` of GRPO on `cases`. Further keywords go to `AgenticProcessorBase`.
    """
    recipe = Recipe(
        steps=steps,
        fine_tuning_steps=fine_tuning_steps,
        group_size=group_size,
        batch_size=batch_size,
        learning_rate=learning_rate,
        fine_tuning_rate=fine_tuning_rate,
        lora_rank=lora_rank,
        temperature=temperature,
        seed=seed,
        save_every=save_every,
    )
    if from_run is None and (not steps or fine_tuning_steps):
        raise InputError(
            "Without --from there is nothing to fine-tune on. Give --from a run, or else "
            "leave out --fine-tuning-steps and make --steps 1 or more."
        )
    policy, folder = _policy(model, temperature, processor_options), TrainingFolder(Path(out))
    processor_options |= {"adapter": policy, "temperature": temperature, "trace_dir": None}
    environment = Environment.of_benchmark(
        cases,
        data,
        benchmark_options=benchmark_options,
        reward=reward,
        metrics=metrics,
        model=model,
        **processor_options,
    )
    first = run_blocking(_check_cases(environment))
    taught = [] if from_run is None else _good_episodes(from_run, min_score, first)
    settings = _settings(model, recipe, environment, first, taught)
    folder.check(settings, steps)
    for library in _LIBRARIES:
        import_extra(library, "train")
    from gaze.training.trainer.stages import run_stages

    leads, files = is_first_process(), RunFolder(folder.path)
    with files.locked() if leads else nullcontext():
        if leads:
            files.write_json(SETTINGS, settings)
            folder.examples.unlink(missing_ok=True)
            if from_run is not None:
                export(from_run, folder.examples, min_score=min_score)
        report = on_progress or (lambda _: None)
        summary = {"model": f"{IN_PROCESS}{folder.path.absolute()}", "base_model": model}
        summary |= run_stages(policy, environment, first.request, recipe, folder, report)
        if leads:
            files.write_json("summary.json", summary)
    _check_learnt(summary, folder)
    return summary


def is_first_process() -> bool:
    """Say whether this is the first of Accelerate's processes, which alone writes and reports."""
    return os.environ.get("RANK", "0") == "0"


def _policy(model: str, temperature: float, options: Json) -> Policy:
    if not model.startswith(IN_PROCESS):
        raise InputError(
            f"Training needs a model's weights, so give hf:ORG/NAME or hf:FOLDER, not {model!r}."
        )
    if given := [name for name in _OF_A_SERVER if options.get(name)]:
        raise InputError(f"{model} is trained in this process, so it takes no {given[0]}.")
    loop = options.get("agentic_config") or get_config().agentic
    max_tokens = options.get("max_tokens") or loop.default_max_tokens
    name = model.removeprefix(IN_PROCESS)
    return Policy(name, temperature, max_tokens, box_format=options.get("box_format"))


async def _check_cases(environment: Environment) -> Attempt:
    """Check the cases, and return an attempt at one of them to show what the model is asked."""
    cases = list(map(Case.from_json, environment.cases))
    check_images(cases, get_config().image, decode=True)
    if isinstance(reward := environment.reward, BenchmarkReward) and (
        idle := [case.id for case in cases if not reward.applies_to(case)]
    ):
        raise InputError(
            f"{len(idle)} of {len(cases)} cases, such as {idle[0]}, could never earn a reward: "
            f"they have no truth for {', '.join(reward.metrics) or 'any metric'}."
        )
    async with environment:
        return await environment.reset(next((n for n, c in enumerate(cases) if c.images), 0))


def _good_episodes(run: Path | str, min_score: float, first: Attempt) -> list[StoredEpisode]:
    """Return the episodes to teach. Their boxes are not converted, so the format must match."""
    good = scoring_at_least(Run.open(run).episodes(), min_score, None)[1]
    theirs = next((each.trace().record.start.task for each in good if each.row.prediction), None)
    ours = first.trace.record.start.task
    if theirs and ours and theirs.box_format != ours.box_format:
        raise InputError(
            f"The boxes of {run} are {theirs.box_format}, and this model would be asked for "
            f"{ours.box_format}. Give --box-format {theirs.box_format} to train in that form."
        )
    return good


def _settings(
    model: str,
    recipe: Recipe,
    environment: Environment,
    first: Attempt,
    taught: list[StoredEpisode],
) -> Json:
    """Return everything that must stay the same when a training resumes."""
    start, reward = first.trace.record.start, environment.reward
    assert start.task
    assert start.settings
    return {
        "model": model,
        "lora_rank": recipe.lora_rank,
        "seed": recipe.seed,
        "fine_tuning": {
            "episodes_sha256": _digest([(e.row.case.id, e.row.prediction) for e in taught]),
            "steps": recipe.fine_tuning_steps,
            "batch_size": recipe.batch_size if taught else None,
            "rate": recipe.fine_tuning_rate if taught else None,
        },
        "grpo": {
            "cases_sha256": fingerprint(list(map(Case.from_json, environment.cases))),
            "max_turns": environment.max_turns,
            "prompts_sha256": _digest([start.task, start.settings.display]),
            "reward": getattr(reward, "__qualname__", type(reward).__qualname__),
            "metrics": getattr(reward, "metrics", None),
            "group_size": recipe.group_size,
            "learning_rate": recipe.learning_rate,
            "temperature": recipe.temperature,
            "max_tokens": start.settings.max_tokens,
        },
    }


def _digest(value: object) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()


def _check_learnt(summary: Json, folder: TrainingFolder) -> None:
    if not (grpo := summary["grpo"]) or grpo["steps_with_varied_reward"]:
        return
    advice = (
        "Use harder cases, or a higher --temperature."
        if min(grpo["rewards"]) >= 1
        else "Fine-tune with --from, use easier cases, or raise --group-size or --temperature."
    )
    mean = sum(grpo["rewards"]) / grpo["steps"]
    raise GazeError(
        f"In {grpo['steps']} step(s) the reward never varied within a group (its mean was "
        f"{mean:.2f}), so GRPO had nothing to learn from. {advice} The model is in {folder.path} "
        "as it was before GRPO, and traces/ there shows what it did."
    )
