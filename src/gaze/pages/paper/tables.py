"""A table of runs and metrics as LaTeX, Markdown or CSV, with every name escaped."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import minijinja

from gaze.core.util.values import Json
from gaze.scoring.metrics import spec_of

_METHOD = (
    "Scores with 95% bootstrap intervals. Each p is of a paired permutation test against {}; in "
    "brackets, Holm-corrected over the runs compared on that metric."
)
_NOT_ON_A_LINE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]+")
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_MARKDOWN = {sign: f"\\{sign}" for sign in "\\`*_[]|~$"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def all_runs(comparison: Json) -> list[Json]:
    return [comparison["baseline"], *comparison["runs"]]


def one_line(text: str) -> str:
    return _NOT_ON_A_LINE.sub(" ", text)


def p_values(test: Json | None) -> str:
    """Return a test's p value and, in brackets, its value after Holm's correction."""
    if not test:
        return ""
    p, holm = ("<0.001" if each < 0.001 else f"{each:.3f}" for each in (test["p"], test["p_holm"]))
    return f"{p} ({holm})"


def confounds(run: Json) -> list[str]:
    """Return the settings that differ from the baseline's, besides the model and the arm."""
    meant = "model was", "arm was", "specialists was []"
    return [c for c in run.get("changes", ()) if not c.startswith(meant)]


def cautions(comparison: Json) -> Iterator[str]:
    """Yield what a reader must know before putting a difference down to the model or the arm."""
    for run in all_runs(comparison):
        changes = confounds(run)
        if run["failed"]:
            changes.append(f"{run['failed']} of {run['cases']} episodes failed, and score zero")
        if run.get("unpaired"):
            changes.append(f"the tests leave out {run['unpaired']} unpaired episodes")
        if changes:
            yield f"{run['name']}: {'; '.join(changes)}."


def interval_of(estimate: Json) -> str:
    if estimate["low"] is None:
        return "unknown"
    return f"{estimate['low']:z.3f} to {estimate['high']:z.3f}"


def _cells(run: Json, name: str) -> tuple[str, str, str]:
    """Return a run's value, interval and p values on one metric."""
    if (score := run["scores"].get(name)) is None:
        return "-", "", ""
    return f"{score['value']:.3f}", interval_of(score), p_values(run.get("metrics", {}).get(name))


def _laid_out(template: str, escapes: dict[str, str], comparison: Json) -> bytes:
    """Fill in a template, all of whose values are escaped here."""

    def escaped(*texts: str) -> list[str]:
        return [one_line(text).translate(str.maketrans(escapes)) for text in texts]

    names, runs = comparison["table_metrics"], all_runs(comparison)
    # The usual braces would be hard to tell from those of LaTeX.
    environment = minijinja.Environment(
        variable_start_string="<<", variable_end_string=">>", keep_trailing_newline=True
    )
    return environment.render_str(
        Path(__file__).with_name(template).read_text("utf-8"),
        titles=escaped(*(spec_of(name).title for name in names)),
        runs=[escaped(run["name"], run["model"], run["arm"]) for run in runs],
        cells=[[escaped(*_cells(run, name)) for name in names] for run in runs],
        notes=escaped(_METHOD.format(runs[0]["name"]), *cautions(comparison)),
    ).encode()


def _csv(comparison: Json) -> bytes:
    from gaze.exports.spreadsheet import csv_lines  # Reports need no exports, which load slowly.

    rows = []
    for run in all_runs(comparison):
        row = {"run": run["name"], **{n: run[n] for n in ("model", "arm", "cases", "failed")}}
        for name in comparison["table_metrics"]:
            score, test = run["scores"].get(name, {}), run.get("metrics", {}).get(name, {})
            column = f"score_{name}" if name in row else name
            row[column] = score.get("value")
            row |= {f"{column}_{end}": score.get(end) for end in ("low", "high")}
            row[f"{column}_difference"] = test.get("difference")
            row |= {f"{column}_difference_{end}": test.get(end) for end in ("low", "high")}
            row |= {f"{column}_{kind}": test.get(kind) for kind in ("p", "p_holm")}
        changes = "; ".join(run.get("changes", ()))
        rows.append(row | run["per_case"] | {"unpaired": run.get("unpaired"), "changes": changes})
    return b"".join(csv_lines(rows[0], rows))


TABLES: dict[str, Callable[[Json], bytes]] = {
    ".tex": partial(_laid_out, "table.tex", _LATEX),
    ".md": partial(_laid_out, "table.md", _MARKDOWN),
    ".csv": _csv,
}
