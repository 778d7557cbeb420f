import os
import platform
import re
from importlib.metadata import distributions
from importlib.util import find_spec

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json
from gaze.version import __version__

_KEYS = ("OPENAI", "OPENROUTER", "GEMINI", "GOOGLE", "ANTHROPIC", "AZURE_OPENAI", "GAZE", "NCBI")


def _is_installed(extra: str, needs: list[str]) -> bool:
    """The two extras for verifiers install the same package, so its version tells them apart."""
    if not all(map(find_spec, needs)):
        return False
    if "verifiers" not in needs:
        return True
    found = next((each.version for each in distributions(name="verifiers")), "")
    release = tuple(map(int, re.findall(r"\d+", found)[:2]))
    return release == (0, 3) if extra == "verifiers" else release >= (0, 4)


def command(as_json: AsJson = False) -> None:
    """Show the version, the installed extras and which keys are set."""
    from gaze.agent.trace.events import VERSION
    from gaze.core.util.data_files import read_data
    from gaze.models.choice import EMBEDDED
    from gaze.models.profiles import SERVERS

    extras = read_data(__file__, "extras.toml")
    facts = {
        "version": __version__,
        "python": platform.python_version(),
        "model": os.environ.get("GAZE_MODEL") or EMBEDDED,
        "extras": [name for name, needs in extras.items() if _is_installed(name, needs)],
        "keys": [f"{name}_API_KEY" for name in _KEYS if os.environ.get(f"{name}_API_KEY")],
        "profiles": list(SERVERS),
        "trace_format": VERSION,
    }
    if as_json:
        emit_json(facts)
        return
    for name, value in facts.items():
        shown = (", ".join(value) or "none") if isinstance(value, list) else value
        emit(f"{name.replace('_', ' '):14}{shown}")
