"""Options that several commands share."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

if TYPE_CHECKING:
    from gaze.config import GazeConfig

AsJson = Annotated[bool, Option("--json", help="Print one JSON value.")]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Also score each value of this column. May be repeated."),
]
Toolset = Annotated[
    Literal["tools", "viewer"] | None,
    Option(help="tools (the paper's, and the default) or viewer (a few that do more)."),
]
SegmenterName = Annotated[
    str | None,
    Option(help="What outlines lesions: weightless (the default), sam2 or file.py:Class."),
]
MatchRule = Annotated[
    str | None,
    Option(metavar="strict|lenient", help="lenient also accepts some vaguer diagnoses."),
]
SynonymsFile = Annotated[Path | None, Option(help="Your own synonyms for diagnoses: CSV or JSON.")]
JudgeModel = Annotated[str | None, Option(help="A model to judge what the text match rejects.")]
JudgeUrl = Annotated[str | None, Option(help="The judge's server, if not the default one.")]


@dataclasses.dataclass(frozen=True)
class ModelOptions:
    model: Annotated[
        str | None,
        Option(
            envvar="GAZE_MODEL",
            help="A server's model, or hf:ORG/NAME or hf:FOLDER to run one here. "
            "The default is a tiny one that proves only the plumbing.",
        ),
    ] = None
    base_url: Annotated[str | None, Option(help="A server or gateway of your own.")] = None
    api: Annotated[
        str | None, Option(help="What the server speaks: chat, responses, anthropic or gemini.")
    ] = None
    profile: Annotated[
        str | None, Option(help="The kind of server (see `gaze info`), or a JSON file of fields.")
    ] = None
    max_turns: Annotated[int | None, Option(min=1, help="The most requests in an episode.")] = None
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens in a reply.")] = None
    temperature: Annotated[float | None, Option(min=0, help="By default 0.")] = None
    seed: Annotated[int | None, Option(help="The seed for sampling.")] = None
    reasoning: Annotated[bool, Option("--reasoning", help="Ask the model to reason.")] = False
    reasoning_effort: Annotated[str | None, Option(help="low, medium or high.")] = None
    no_tools: Annotated[bool, Option("--no-tools", help="Withhold the viewer.")] = False
    toolset: Toolset = None
    min_tool_calls: Annotated[int, Option(min=0, help="Calls owed before an answer.")] = 0
    search: Annotated[
        bool, Option("--search", "--use-web-search", help="Offer PubMed and Open-i.")
    ] = False
    index: Annotated[Path | None, Option(help="Search this offline index instead.")] = None
    cache_dir: Annotated[Path | None, Option(help="Keep and reuse search results here.")] = None
    offline: Annotated[bool, Option("--offline", help="Search only the cache or index.")] = False
    published_before: Annotated[
        str | None, Option(metavar="DATE", help="Withhold literature from this date on.")
    ] = None
    box_format: Annotated[
        str | None, Option(help="xyxy-px, xywh-px, xyxy-1000 or yxyx-1000; else the profile's.")
    ] = None
    max_image_dim: Annotated[
        int | None, Option(help="The longest side of a picture; by default 1024.")
    ] = None
    segmenter: SegmenterName = None

    def processor_options(self) -> dict[str, Any]:
        from gaze._util.files import read_json_object
        from gaze.cli.output import say
        from gaze.exceptions import InputError
        from gaze.models.choice import EMBEDDED, TOY_WARNING, is_toy

        if self.base_url and not self.model:
            raise InputError("--base-url needs --model: name the model that the server runs.")
        if is_toy(model := self.model or EMBEDDED):
            say(TOY_WARNING)
        from_file = self.profile is not None and self.profile.endswith(".json")
        return {
            "model_name": model,
            "base_url": self.base_url,
            "api": self.api,
            "profile": read_json_object(Path(str(self.profile))) if from_file else self.profile,
            "max_turns": self.max_turns,
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "seed": self.seed,
            "reasoning_enabled": self.reasoning or self.reasoning_effort is not None,
            "reasoning_effort": self.reasoning_effort or "high",
            "use_tools": not self.no_tools,
            **({"toolset": self.toolset} if self.toolset else {}),
            "min_tool_calls": self.min_tool_calls,
            "use_web_search": self.search or self.index is not None,
            "box_format": self.box_format,
            "max_encode_dimension": self.max_image_dim,
            "segmenter": self.segmenter,
        }

    def config(self) -> GazeConfig:
        from gaze.config import GazeConfig, SearchConfig

        search = SearchConfig(
            index=self.index,
            cache_dir=self.cache_dir,
            offline=self.offline,
            published_before=self.published_before,
        )
        return GazeConfig(search=search)


@dataclasses.dataclass(frozen=True)
class DataOptions:
    data: Annotated[
        Path | None, Option("--data", "--data-dir", help="The data set's folder, if not the hub.")
    ] = None
    task: Annotated[
        str | None,
        Option(help="caption, diagnosis, localization, classification or reasoning (NOVA)."),
    ] = None
    with_history: Annotated[
        bool, Option("--with-history", help="Show the clinical history (NOVA).")
    ] = False
    split: Annotated[str | None, Option(help="Which split of the data set.")] = None
    image_dir: Annotated[Path | None, Option(help="Where the images are, if apart.")] = None
    box_frame: Annotated[
        int | None, Option(min=0, help="The square that GEMeX's boxes are on; 0 for the image.")
    ] = None
    label_columns: Annotated[
        str | None, Option(metavar="A,B", help="Columns of your cases that each hold a label.")
    ] = None
    uncertain: Annotated[
        str | None, Option(help="What a label of -1 is: ignore (the default), positive, negative.")
    ] = None
    mask_labels: Annotated[
        str | None, Option(metavar="A,B", help="The masks' labels or structures that count.")
    ] = None
    min_lesion_ml: Annotated[
        float | None, Option(min=0, help="Smaller parts of a mask are specks; by default 0.05.")
    ] = None
    target: Annotated[
        str | None, Option(help='What the model is to box, such as "each enhancing tumour".')
    ] = None

    def benchmark_options(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if name != "data"}
        return {name: v for name, v in given.items() if v is not None and v is not False}


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Offer each field of a dataclass parameter as a flag, and pass them on together.

    Where two groups have a field of one name, the flag is the earlier group's.
    """
    own = dict(inspect.signature(command, eval_str=True).parameters)
    groups = {n: each.annotation for n, each in own.items() if isinstance(each.annotation, type)}
    flags: dict[str, dict[str, inspect.Parameter]] = {}
    for name, kind in groups.items():
        fields = inspect.signature(kind, eval_str=True).parameters
        flags[name] = {
            n: each for n, each in fields.items() if not any(n in g for g in flags.values())
        }
    parameters = [each for name, each in own.items() if name not in groups]
    parameters += [each for group in flags.values() for each in group.values()]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {
            n: kind(**{flag: given.pop(flag) for flag in flags[n]}) for n, kind in groups.items()
        }
        command(**made, **given)

    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
