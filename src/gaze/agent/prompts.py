"""These functions render prompts from Jinja templates."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

import minijinja

from gaze.core.errors import InputError, TemplateError


class AnalysisMode(StrEnum):
    """This says whether the model works over several turns or answers at once."""

    AGENTIC = "agentic"
    SINGLE_TURN = "single_turn"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise InputError(f"mode must be one of {', '.join(cls)}, not {value!r}.")


def load_template(template_path: Path | str, context: Mapping[str, Any]) -> str:
    """Render a template file. A variable that `context` lacks is an error, not an empty gap."""
    path = Path(template_path)
    environment = minijinja.Environment(undefined_behavior="strict")
    try:
        environment.add_template("prompt", path.read_text(encoding="utf-8-sig"))
        return environment.render_template("prompt", **context)
    except (OSError, UnicodeError, minijinja.TemplateError) as error:
        raise TemplateError(f"Cannot render {path}: {error}", path) from error


def load_prompt(
    prompts_dir: Path | str, template_name: str, mode: str, context: Mapping[str, Any]
) -> str:
    """Render `prompts_dir/mode/template_name`."""
    return load_template(Path(prompts_dir, AnalysisMode(mode), template_name), context)


def combine_prompts(system_prompt: str, task_prompt: str, mode: str) -> str:
    """Return the system prompt, followed by the task within the mode's tags."""
    agentic = AnalysisMode(mode) is AnalysisMode.AGENTIC
    tag = "agentic_analysis_instructions" if agentic else "analysis_instructions"
    return f"{system_prompt}\n\n<{tag}>\n{task_prompt}\n</{tag}>"


def create_prompt(
    prompts_dir: Path | str,
    mode: str,
    context: Mapping[str, Any],
    template_name: str = "task.jinja",
) -> str:
    """Combine a mode's `system.jinja` with its task template."""
    system = load_prompt(prompts_dir, "system.jinja", mode, context)
    return combine_prompts(system, load_prompt(prompts_dir, template_name, mode, context), mode)
