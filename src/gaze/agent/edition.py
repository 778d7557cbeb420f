"""The *edition* is a digest of the wording that GAZE itself sends to a model.

It is taken from the source's string literals, so nobody has to remember to change it. Docstrings
are left out: a tool's description is recorded with the tool.
"""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from gaze.core.util.values import dumps

_SPEAKING = (
    "agent/*.py",
    "core/schema/c*.py",
    "core/schema/strict.py",
    "core/util/parsing.py",
    "models/messages.py",
    "scans/patient.py",
    "scans/series.py",
    "scans/stored.py",
    *(f"viewer/{name}.py" for name in ("encoding", "montages", "rendering")),
    "viewer/view.py",
    "viewer/tools/**/*.py",
)
_SILENT = ("edition.py", "harness.py", "prompts.py", "replay.py", "setup.py")


@cache
def edition() -> str:
    package, texts = Path(__file__).parents[1], set[str]()
    for path in {path for each in _SPEAKING for path in package.glob(each)}:
        docstrings = set[ast.AST]()
        for node in () if path.name in _SILENT else ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Expr):
                docstrings.add(node.value)
            elif isinstance(node, ast.Constant) and node not in docstrings:
                texts.update([node.value] if isinstance(node.value, str) else ())
    # That library words what is wrong with an answer or an argument.
    return hashlib.sha256(dumps([sorted(texts), version("jsonschema-rs")])).hexdigest()[:16]
