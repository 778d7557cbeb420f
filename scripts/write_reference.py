"""Write the pages of the manual that come from the code. A test checks that they are current."""

from pathlib import Path

from gaze.config import ImageProcessingConfig
from gaze.tools.catalogue import built_in_tools
from gaze.tools.visual.windowing import PRESETS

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


def pages() -> dict[Path, str]:
    generated = {DOCS / "tools.md": tool_reference()}
    return {
        path: f"{path.read_text(encoding='utf-8').partition(MARK)[0]}{MARK}\n{text}\n"
        for path, text in generated.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
