"""`gaze tools`."""

from gaze.cli.options import AsJson, Toolset
from gaze.cli.output import emit, emit_json


def command(as_json: AsJson = False, toolset: Toolset = None) -> None:
    """List the built-in tools and their parameters."""
    from gaze.config import get_config
    from gaze.tools.catalogue import built_in_tools

    tools = built_in_tools(get_config().image, toolset=toolset or "tools")
    if as_json:
        emit_json(
            [
                {
                    "name": t.name,
                    "category": t.category,
                    "description": t.description,
                    "parameters": t.schema,
                }
                for t in tools
            ]
        )
    else:
        emit("\n\n".join(tool.get_prompt_documentation() for tool in tools))
