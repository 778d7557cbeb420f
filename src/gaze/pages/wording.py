"""How templates write numbers and names."""

from collections.abc import Callable

from gaze.scoring.metrics import spec_of

_CAUSES = {
    "no_answer": "The model gave no answer",
    "invalid_answer": "The answer was not valid",
    "refused": "The model refused",
    "context_overflow": "The context overflowed",
    "model_error": "The model's server failed",
    "bad_input": "The input could not be read",
    "cancelled": "Cancelled",
    "error": "An error ended it",
    "not_run": "Not run",
    "no_prediction": "There is no prediction",
}


def _fixed(value: float, digits: int = 3, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _signed(value: float, digits: int = 3) -> str:
    return _fixed(value, digits, "+")


FILTERS: dict[str, Callable[..., object]] = {
    "fixed": _fixed,
    "signed": _signed,
    "count": lambda value: f"{value:,.0f}",
    "percent": lambda value: f"{value:.0%}",
    "dollars": lambda value: f"${value:,.{2 if value >= 0.1 else 4}f}",
    "metric": lambda name: spec_of(name).title,
    "definition": lambda name: spec_of(name).definition,
    "spec": lambda name: vars(spec_of(name)),
    "cause": lambda cause: _CAUSES.get(cause, cause or "Failed"),
}
