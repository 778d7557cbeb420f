"""The edition: a digest of the wording that GAZE itself sends to a model.

It is taken from the source's string literals, so nobody has to remember to change it. Docstrings
are left out: a tool's description is recorded with the tool.
"""

from __future__ import annotations

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from gaze._util.values import dumps

_SPEAKING = (
    *("agent/*.py", "tools/**/*.py", "schema/c*.py", "schema/strict.py", "messages.py"),
    *("imaging/encoding.py", "imaging/series.py", "_util/parsing.py"),
    *(
        "imaging/montages.py",
        "imaging/subtraction.py",
        "imaging/rendering.py",
        "imaging/view*.py",
        "imaging/patient.py",
    ),
)
_SILENT = ("edition.py", "harness.py", "replay.py", "setup.py")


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
