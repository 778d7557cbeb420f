"""`gaze info`."""

import os
import platform
from importlib.util import find_spec

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json
from gaze.version import __version__

_EXTRAS = {
    "sam": ("torch", "transformers"),
    "local": ("torch", "transformers", "llguidance"),
    **dict.fromkeys(("nova", "vqa-rad", "pubmedqa", "gemex"), ("huggingface_hub", "pyarrow")),
    "mcp": ("mcp",),
    "figures": ("matplotlib",),
    "sr": ("highdicom",),
    "ray": ("ray",),
    "train": ("torch", "llguidance", "trl", "peft", "matplotlib"),
    "verifiers": ("verifiers",),
}
_KEYS = ("OPENAI", "OPENROUTER", "GEMINI", "GOOGLE", "ANTHROPIC", "AZURE_OPENAI", "GAZE", "NCBI")


def command(as_json: AsJson = False) -> None:
    """Show the version, the installed extras and which keys are set."""
    from gaze.models.choice import EMBEDDED
    from gaze.models.profiles import SERVERS
    from gaze.trace.events import VERSION

    facts = {
        "version": __version__,
        "python": platform.python_version(),
        "model": os.environ.get("GAZE_MODEL") or EMBEDDED,
        "extras": [name for name, needs in _EXTRAS.items() if all(map(find_spec, needs))],
        "keys": [f"{name}_API_KEY" for name in _KEYS if os.environ.get(f"{name}_API_KEY")],
        "profiles": list(SERVERS),
        "trace_format": VERSION,
    }
    if as_json:
        emit_json(facts)
        return
    for name, value in facts.items():
        shown = ", ".join(value) or "none" if isinstance(value, list) else value
        emit(f"{name.replace('_', ' '):14}{shown}")
