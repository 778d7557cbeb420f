"""`gaze train`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gaze.cli.options import AsJson, DataOptions, ModelOptions, with_option_groups


@with_option_groups
def command(
    cases: Annotated[str, Argument(help="A file of cases, a benchmark or FILE.py:CLASS.")],
    out: Annotated[Path, Option(help="The trained model's folder. A rerun resumes it.")],
    source: DataOptions,
    options: ModelOptions,
    steps: Annotated[int, Option(min=0, help="Steps of GRPO, each a case for each device.")] = 100,
    from_run: Annotated[
        Path | None, Option("--from", metavar="RUN", help="First fine-tune on this run's episodes.")
    ] = None,
    min_score: Annotated[float, Option(help="The score that makes an episode good.")] = 0.5,
    fine_tuning_steps: Annotated[int | None, Option(min=1, help="By default one pass.")] = None,
    metric: Annotated[
        list[str] | None, Option(help="Reward this metric instead of the usual ones; repeatable.")
    ] = None,
    group_size: Annotated[int, Option(min=2, help="Rollouts of each case.")] = 8,
    batch_size: Annotated[int, Option(min=1, help="Episodes in a device's memory at once.")] = 4,
    learning_rate: Annotated[float, Option(help="Of GRPO.")] = 2e-5,
    fine_tuning_rate: Annotated[float, Option(help="The learning rate of fine-tuning.")] = 2e-4,
    lora_rank: Annotated[int, Option(min=1, help="The rank of the LoRA weights.")] = 16,
    save_every: Annotated[int, Option(min=1, help="Steps between checkpoints.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Train an hf: model to use the tools. It samples at --temperature 1 by default."""
    from gaze.cli.output import emit_json
    from gaze.cli.progress import training_bar
    from gaze.config import config_context
    from gaze.exceptions import InputError
    from gaze.training.trainer.job import is_first_process, train

    if not options.model:
        raise InputError("Name the model to train: --model hf:ORG/NAME or hf:FOLDER.")
    settings = {k: v for k, v in options.processor_options().items() if v is not None}
    with config_context(options.config()), redirect_stdout(sys.stderr), training_bar() as report:
        summary = train(
            cases,
            out,
            model=settings.pop("model_name"),
            steps=steps,
            from_run=from_run,
            min_score=min_score,
            fine_tuning_steps=fine_tuning_steps,
            group_size=group_size,
            batch_size=batch_size,
            learning_rate=learning_rate,
            fine_tuning_rate=fine_tuning_rate,
            lora_rank=lora_rank,
            save_every=save_every,
            data=source.data,
            benchmark_options=source.benchmark_options(),
            metrics=metric,
            on_progress=report,
            **settings,
        )
    if is_first_process():
        (emit_json if as_json else _print)(summary)


def _print(summary: dict[str, Any]) -> None:
    from gaze.cli.output import emit

    if tuned := summary["fine_tuning"]:
        loss, count = _change(tuned["losses"]), tuned["episodes"]
        emit(f"Fine-tuning: {tuned['steps']} step(s) on {count} episode(s), loss {loss}.")
    if grpo := summary["grpo"]:
        reward, varied = _change(grpo["rewards"]), grpo["steps_with_varied_reward"]
        emit(f"GRPO: {grpo['steps']} step(s), reward {reward}; it varied in {varied} of them.")
    emit(f"Score it on other cases: gaze eval CASES --out RUN --model {summary['model']}")


def _change(values: list[float]) -> str:
    count = max(1, len(values) // 5)
    first, last = sum(values[:count]) / count, sum(values[-count:]) / count
    return f"{first:.3f} in the first {count} and {last:.3f} in the last {count}"
