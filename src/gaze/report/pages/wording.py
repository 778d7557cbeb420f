"""How templates write numbers and names."""

from collections.abc import Callable

from gaze.report.pages import glossary


def _fixed(value: float, digits: int = 3, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _signed(value: float, digits: int = 3) -> str:
    return _fixed(value, digits, "+")


FILTERS: dict[str, Callable[..., str]] = {
    "fixed": _fixed,
    "signed": _signed,
    "count": lambda value: f"{value:,.0f}",
    "percent": lambda value: f"{value:.0%}",
    "dollars": lambda value: f"${value:,.{2 if value >= 0.1 else 4}f}",
    "metric": glossary.title_of,
    "definition": glossary.definition_of,
    "cause": glossary.meaning_of,
}
