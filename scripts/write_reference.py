"""Write the pages of the manual that come from the code. A test checks that they are current."""

import inspect
import textwrap
from enum import Enum
from pathlib import Path
from typing import Protocol, get_origin

import gaze
import gaze.utils
import gaze.verifiers
from gaze.core.config import ImageProcessingConfig
from gaze.viewer.tools.catalogue import built_in_tools
from gaze.viewer.tools.visual.windowing import PRESETS

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"
HEADINGS = {
    "visual": "Visual tools",
    "study": "Tools offered when the input needs them",
    "search": "Search tools",
}


def tool_reference() -> str:
    tools = built_in_tools(ImageProcessingConfig())
    blocks = []
    for category, heading in HEADINGS.items():
        texts = [tool.get_prompt_documentation() for tool in tools if tool.category == category]
        blocks += [f"## {heading}", *texts] if texts else []
    rows = [f"| `{name}` | {center} | {width} |" for name, (center, width) in PRESETS.items()]
    table = "\n".join(["| Preset | Center | Width |", "|---|---|---|", *rows])
    return "\n\n".join([*blocks, "## Window presets", table])


def api_reference() -> str:
    blocks = []
    for module in (gaze, gaze.utils, gaze.verifiers):
        blocks.append(f"## `{module.__name__}`")
        for name in sorted(module.__all__, key=str.lower):
            blocks += describe(name, getattr(module, name))
    return "\n\n".join(blocks)


def describe(name: str, value: object) -> list[str]:
    if get_origin(value):
        return [f"### `{name}`", "A type, for annotations."]
    blocks = [f"### `{name}`", *filter(None, [code(name, value), summary(value)])]
    members = vars(value).items() if inspect.isclass(value) else ()
    lines = [
        f"- `{call(key, getattr(value, key)) if callable(getattr(value, key)) else key}` "
        + summary(getattr(value, key))
        for key, member in members
        if not key.startswith("_")
        and hasattr(member, "__get__")
        and not inspect.ismemberdescriptor(member)
        and not summary(getattr(value, key)).startswith("Internal")
    ]
    return blocks + ["\n".join(map(str.rstrip, lines))] * bool(lines)


def code(name: str, value: object) -> str:
    own_call = inspect.isfunction(value.__init__ if inspect.isclass(value) else value)
    if not own_call or (inspect.isclass(value) and {Enum, Protocol} & {*value.__mro__}):
        return ""
    return "```text\n" + textwrap.fill(call(name, value), 100, subsequent_indent="    ") + "\n```"


def call(name: str, function: object) -> str:
    """The signature without its annotations, which an editor shows better."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return "async " * inspect.iscoroutinefunction(function) + f"{name}{inspect.Signature(bare)}"


def summary(value: object) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    made_up = text.startswith(f"{getattr(value, '__name__', '')}(")  # by `dataclass`
    return "" if made_up else " ".join(text.partition("\n\n")[0].split())


def pages() -> dict[Path, str]:
    generated = {DOCS / "tools.md": tool_reference(), DOCS / "api.md": api_reference()}
    return {
        path: f"{path.read_text(encoding='utf-8').partition(MARK)[0]}{MARK}\n{text}\n"
        for path, text in generated.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
