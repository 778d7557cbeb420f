"""Filling in the templates, and saving the pages.

Two things keep text from models, files and services inert. Templates escape every value, and each
page's Content-Security-Policy allows only the one style sheet and the one script that it names by
hash, so nothing that did slip through could run or fetch.
"""

import base64
import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import minijinja

from gaze.core.util.atomic_write import FileKind, write_files
from gaze.core.util.values import json_text
from gaze.scoring.metrics import spec_of
from gaze.scoring.summary import unfinished_cases
from gaze.version import __version__

_OPENING = "<!doctype html><!-- gaze-report "
"""Every page begins with this. A stamp of what it was made from may follow."""
PAGE = FileKind("a report", opening=_OPENING.encode())
_OWN_ASSETS = {
    "episode": (("figure.css", "episode.css", "reports.css", "response.css"), ("episode.js",)),
    "run": (("tables.css", "response.css"), ("table.js",)),
    "comparison": (("figure.css", "tables.css", "response.css"), ("table.js",)),
    "sheet": (("sheet.css",), ()),
    "pair": (("figure.css", "tables.css"), ()),
}
"""The style sheets and the scripts of each page, besides those that all pages have."""


def render(page: str, stamp: str = "", **context: Any) -> str:
    body = _environment().render_template(f"{page}.html", **_frame(page), **_plain(context))
    return f"{_OPENING}{stamp} -->\n{body}\n"


def stamp_of(*ingredients: object) -> str:
    """Return a hash that changes if any ingredient of a page does, or any template."""
    return hashlib.sha256(json_text([_templates_digest(), ingredients]).encode()).hexdigest()


def is_page(path: Path, stamp: str = "") -> bool:
    """Return whether a file is a page of GAZE's and, if a stamp is given, has that stamp."""
    opening = (_OPENING + stamp).encode()
    try:
        with path.open("rb") as file:
            return file.read(len(opening)) == opening
    except OSError:
        return False


def folder_beside(page: Path) -> Path:
    return page.with_name(f"{page.stem}-pages")


def link(page: Path, source: Path) -> str:
    """Return the relative URL of `page`, as it is written on the page `source`."""
    return quote(Path(os.path.relpath(page, source.parent)).as_posix(), errors="surrogateescape")


def save(path: Path, html: str) -> None:
    write_files([(path, PAGE, [html.encode()])])


@cache
def _assets() -> dict[str, str]:
    return {file.name: file.read_text("utf-8") for file in Path(__file__).parent.glob("assets/*.*")}


@cache
def _templates_digest() -> str:
    return hashlib.sha256(json_text([__version__, sorted(_assets().items())]).encode()).hexdigest()


@cache
def _environment() -> minijinja.Environment:
    filters: dict[str, Callable[..., object]] = {
        "fixed": _fixed,
        "unfinished_cases": unfinished_cases,
        "signed": partial(_fixed, sign="+"),
        "span": _span,
        "count": lambda value: f"{value:,.0f}",
        "percent": lambda value: f"{value:.0%}",
        "dollars": lambda value: f"${value:,.{2 if value >= 0.1 else 4}f}",
        "metric": lambda name: spec_of(name).title,
        "definition": lambda name: spec_of(name).definition,
        "spec": lambda name: vars(spec_of(name)),
    }
    return minijinja.Environment(
        loader=_assets().get,
        auto_escape_callback=lambda _: "html",
        filters=filters,
        undefined_behavior="chainable",
        trim_blocks=True,
        lstrip_blocks=True,
        debug=False,
    )


def _fixed(value: float, digits: int = 3, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _span(estimate: Mapping[str, Any], digits: int = 3, sign: str = "") -> str:
    ends = estimate["low"], estimate["high"]
    return "unknown" if None in ends else " to ".join(_fixed(end, digits, sign) for end in ends)


@cache
def _frame(page: str) -> dict[str, str]:
    """Return what `base.html` needs: the style, the script and the policy that allows them."""
    sheets, scripts = _OWN_ASSETS[page]
    parts = {"style": ("base.css", *sheets, "print.css"), "script": ("base.js", *scripts)}
    code = {kind: "".join(_assets()[name] for name in names) for kind, names in parts.items()}
    policy = ["default-src 'none'", "img-src data:", "base-uri 'none'", "form-action 'none'"]
    for kind, text in code.items():
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy.append(f"{kind}-src 'sha256-{digest}'")
    trusted = code | {"policy": "; ".join(policy), "version": __version__, "page": page}
    return {name: minijinja.safe(text) for name, text in trusted.items()}


def _plain(value: Any) -> Any:
    """Make a value fit for a template, and escape lone surrogates, which UTF-8 cannot hold."""
    if isinstance(value, str):
        value = str(value) if type(value) is not str and isinstance(value, Enum) else value
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (dict, Mapping)):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return _Fields(value) if is_dataclass(value) else value


class _Fields:
    """A dataclass as a template sees it. A field is converted when it is first read."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = converted = _plain(getattr(self._value, name))
        return converted
