"""These are the flags that several commands share."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from gaze.cli.output import say
from gaze.core.errors import InputError

if TYPE_CHECKING:
    from gaze.core.config import GazeConfig

AsJson = Annotated[bool, Option("--json", help="Print one JSON value.")]
EpisodeOut = Annotated[Path, Option(help="The folder for the trace and pictures.")]
IndexFile = Annotated[Path | None, Option(help="Search this offline index instead of PubMed.")]
CacheDir = Annotated[Path | None, Option(help="Keep search results here; or set GAZE_CACHE_DIR.")]
Offline = Annotated[bool, Option("--offline", help="Search only the cache or the index.")]
PublishedBefore = Annotated[
    str | None, Option(metavar="YYYY-MM-DD", help="Withhold literature from this date on.")
]
Schema = Annotated[str | None, Option(help="The answer's JSON Schema file, or FILE.py:CLASS.")]
ReportTask = Annotated[str | None, Option(metavar="report", help="Write a radiology report.")]
TemplateFile = Annotated[Path | None, Option(help="A JSON file of a report's headings.")]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Also score each value of this column. May be repeated."),
]
Series = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Read only these series, by description, modality or number."),
]
Registration = Annotated[
    Literal["rigid", "deformable", "none"],
    Option(help="How to align visits. Deformable follows breathing, in the chest and abdomen."),
]
KeepText = Annotated[
    bool, Option("--keep-burned-in-text", help="Do not mask text in the pixels, such as names.")
]
Toolset = Annotated[
    Literal["tools", "viewer"] | None,
    Option(help="viewer (the default), or the paper's tools (the default of benchmarks)."),
]
SegmenterName = Annotated[
    str | None,
    Option(help="What outlines lesions: sam2 (the default if installed), weightless, FILE:CLASS."),
]
_SPECIALISTS = (
    "Offer a trained model: chest-classifier, chest-anatomy, totalsegmentator, monai:FOLDER, "
    "onnx:FILE or FILE.py:CLASS. A,B offers both."
)
_TOOLS = "Offer your own function, as module:function or FILE.py:function. A,B offers both."
_AXIS = " Repeat it for a run of each; none is a run without."
Specialists = Annotated[list[str] | None, Option(metavar="NAME", help=_SPECIALISTS)]
Tools = Annotated[list[str] | None, Option(metavar="MODULE:FUNCTION", help=_TOOLS)]
SpecialistAxis = Annotated[list[str] | None, Option(metavar="NAME", help=_SPECIALISTS + _AXIS)]
ToolAxis = Annotated[list[str] | None, Option(metavar="MODULE:FUNCTION", help=_TOOLS + _AXIS)]
McpServers = Annotated[
    list[str] | None,
    Option(metavar="COMMAND", help="Start this MCP server, and offer its tools. May be repeated."),
]


def listed(flags: list[str] | None) -> list[str]:
    """Return the names in a flag that may be repeated, and may join several with commas."""
    from gaze.core.util.importing import names_in

    return [name for flag in flags or () for name in names_in(flag)]


@dataclasses.dataclass(frozen=True)
class ModelOptions:
    """These flags choose the model and what it may do in an episode."""

    model: Annotated[
        str | None,
        Option(
            envvar="GAZE_MODEL",
            help="A model on a server, or hf:ORG/NAME or hf:FOLDER to run one here. "
            "The default is a tiny model that only shows that GAZE works.",
        ),
    ] = None
    base_url: Annotated[str | None, Option(help="The URL of your own server or gateway.")] = None
    api: Annotated[
        str | None, Option(help="The server's API: chat, responses, anthropic, gemini or ollama.")
    ] = None
    profile: Annotated[
        str | None, Option(help="The kind of server (see `gaze info`), or a JSON file of fields.")
    ] = None
    max_turns: Annotated[int | None, Option(min=1, help="The most requests in an episode.")] = None
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens in a reply.")] = None
    temperature: Annotated[float | None, Option(min=0, help="The default is 0.")] = None
    seed: Annotated[int | None, Option(help="The seed for sampling.")] = None
    reasoning: Annotated[bool, Option("--reasoning", help="Ask the model to reason.")] = False
    reasoning_effort: Annotated[
        str | None, Option(help="minimal, low, medium, high, xhigh or max.")
    ] = None
    no_tools: Annotated[bool, Option("--no-tools", help="Withhold the viewer.")] = False
    toolset: Toolset = None
    min_tool_calls: Annotated[int, Option(min=0, help="Require this many tool calls.")] = 0
    search: Annotated[
        bool, Option("--search", "--use-web-search", help="Offer PubMed and Open-i.")
    ] = False
    index: IndexFile = None
    cache_dir: CacheDir = None
    offline: Offline = False
    published_before: PublishedBefore = None
    box_format: Annotated[
        str | None, Option(help="xyxy-px, xywh-px, xyxy-1000 or yxyx-1000, if not the profile's.")
    ] = None
    max_image_dim: Annotated[
        int | None, Option(help="The longest side of a picture; by default 1024.")
    ] = None
    segmenter: SegmenterName = None
    specialist: Specialists = None
    tool: Tools = None
    mcp_server: McpServers = None
    keep_burned_in_text: KeepText = False
    registration: Registration = "rigid"

    def processor_options(self) -> dict[str, Any]:
        """Return the flags as keywords of `AgenticProcessorBase`."""
        from gaze.core.util.files import read_json_object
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
            "specialists": listed(self.specialist),
            "tools": listed(self.tool),
            "mcp_servers": self.mcp_server or [],
        }

    def config(self) -> GazeConfig:
        from gaze.core.config import GazeConfig, ImageProcessingConfig, SearchConfig

        search = SearchConfig(
            index=self.index,
            cache_dir=self.cache_dir,
            offline=self.offline,
            published_before=self.published_before,
        )
        image = ImageProcessingConfig(
            keep_burned_in_text=self.keep_burned_in_text, registration=self.registration
        )
        return GazeConfig(image=image, search=search)


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """These flags say where a benchmark's data is, and how to read it."""

    data: Annotated[
        Path | None, Option("--data", "--data-dir", help="Read this folder instead of the hub.")
    ] = None
    task: Annotated[
        str | None,
        Option(
            help="caption, report, diagnosis, localization, classification or reasoning (NOVA)."
        ),
    ] = None
    with_history: Annotated[
        bool, Option("--with-history", help="Show the clinical history (NOVA).")
    ] = False
    split: Annotated[str | None, Option(help="The split of the data set.")] = None
    image_dir: Annotated[Path | None, Option(help="The folder that holds the images.")] = None
    box_frame: Annotated[
        int | None, Option(min=0, help="The size that GEMeX's boxes assume; 0 means the image's.")
    ] = None
    label_columns: Annotated[
        str | None, Option(metavar="A,B", help="Columns of your cases that each hold a label.")
    ] = None
    uncertain: Annotated[
        str | None, Option(help="How to read a label of -1: ignore (default), positive, negative.")
    ] = None
    mask_labels: Annotated[
        str | None, Option(metavar="A,B", help="The labels of a mask that count, such as 2 or TC.")
    ] = None
    min_lesion_ml: Annotated[
        float | None, Option(min=0, help="Smaller parts of a true mask are no lesions.")
    ] = None
    challenge: Annotated[
        str | None, Option(help="Whose labels and lesions apply: brats, isles, none and others.")
    ] = None
    target: Annotated[
        str | None, Option(help='What the model is to box, such as "each enhancing tumour".')
    ] = None
    template: TemplateFile = None

    def keywords(self) -> dict[str, Any]:
        given = _given(self)
        return {"data": given.pop("data", None), "benchmark_options": given}


@dataclasses.dataclass(frozen=True)
class ScoringOptions:
    """These flags say how answers are scored."""

    judge_model: Annotated[
        str | None,
        Option(help="Have this model judge reports, and answers that the match rejects."),
    ] = None
    judge_base_url: Annotated[str | None, Option(help="The URL of the judge's server.")] = None
    by: By = None
    metric: Annotated[
        list[str] | None,
        Option(help="Add radgraph, chexbert, green or FILE.py:FUNCTION. May be repeated."),
    ] = None
    match_rule: Annotated[
        str | None, Option(metavar="strict|lenient", help="lenient accepts some vaguer diagnoses.")
    ] = None
    synonyms: Annotated[Path | None, Option(help="Synonyms of diagnoses, as CSV or JSON.")] = None

    def keywords(self) -> dict[str, Any]:
        return _given(self)


def _given(group: object) -> dict[str, Any]:
    """Return the flags that were given, so that the others keep the defaults of the API."""
    return {name: v for name, v in vars(group).items() if v is not None and v is not False}


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take dataclasses, whose fields Typer then offers as flags.

    If two of them have a field of the same name, the flag belongs to the earlier one.
    """
    own = inspect.signature(command, eval_str=True).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)
    }
    flags = {p.name: p for p in own if p.name not in groups}
    fields_of = {}
    for name, group in groups.items():
        fields = inspect.signature(group, eval_str=True).parameters
        fields_of[name] = {field: p for field, p in fields.items() if field not in flags}
        flags |= fields_of[name]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields_of[name]})
        command(**given)

    keywords = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags.values()]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {name: flag.annotation for name, flag in flags.items()}
    return run
