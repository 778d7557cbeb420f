"""Templates to HTML, and HTML to disk.

Two things keep text from models, files and services inert. Templates escape every value, and each
page's Content-Security-Policy allows only the one style sheet and the one script that it names by
hash, so nothing that did slip through could run or fetch.
"""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import minijinja

from gaze.core.util.atomic_write import replacing
from gaze.core.util.values import json_text
from gaze.pages.wording import FILTERS
from gaze.version import __version__

OPENING = "<!doctype html><!-- gaze-report "
"""How every page begins. A stamp of what it was made from may follow."""

_PARTS = {
    "episode": (("figure.css", "episode.css"), ("episode.js",)),
    "run": (("tables.css",), ("table.js",)),
    "comparison": (("figure.css", "tables.css"), ("table.js",)),
    "pair": (("figure.css", "tables.css"), ()),
}
"""The style sheets and scripts of each page, besides those of all."""


def render(page: str, stamp: str = "", **context: Any) -> str:
    body = _environment().render_template(f"{page}.html", **_frame(page), **_plain(context))
    return f"{OPENING}{stamp} -->\n{body}\n"


def stamp_of(*ingredients: object) -> str:
    """Changes with any ingredient of a page, the templates included."""
    return hashlib.sha256(json_text([_templates_digest(), ingredients]).encode()).hexdigest()


def begins_with(path: Path, text: str) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(text)) == text.encode()
    except OSError:
        return False


def save(path: Path, html: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(html.encode())


@cache
def _assets() -> dict[str, str]:
    folder = files("gaze.pages") / "assets"
    return {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.is_file()}


@cache
def _templates_digest() -> str:
    return hashlib.sha256(json_text([__version__, sorted(_assets().items())]).encode()).hexdigest()


@cache
def _environment() -> minijinja.Environment:
    return minijinja.Environment(
        loader=_assets().get,
        auto_escape_callback=lambda _: "html",
        filters=FILTERS,
        undefined_behavior="chainable",
        trim_blocks=True,
        lstrip_blocks=True,
        debug=False,
    )


@cache
def _frame(page: str) -> dict[str, str]:
    sheets, scripts = _PARTS[page]
    parts = {"style": ("base.css", *sheets, "print.css"), "script": ("base.js", *scripts)}
    code = {kind: "".join(_assets()[name] for name in names) for kind, names in parts.items()}
    policy = ["default-src 'none'", "img-src data:", "base-uri 'none'", "form-action 'none'"]
    for kind, text in code.items():
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy.append(f"{kind}-src 'sha256-{digest}'")
    trusted = code | {"policy": "; ".join(policy), "version": __version__, "page": page}
    return {name: minijinja.safe(text) for name, text in trusted.items()}


def _plain(value: Any) -> Any:
    """Only JSON's own types reach a template, and no lone surrogate, which UTF-8 cannot hold."""
    if isinstance(value, str):
        value = str(value) if isinstance(value, Enum) else value
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if is_dataclass(value):
        return {item.name: _plain(getattr(value, item.name)) for item in fields(value)}
    return value
