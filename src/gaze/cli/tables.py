"""This prints summaries, comparisons and dry runs for people to read."""

from collections.abc import Sequence
from pathlib import Path

import typer

from gaze.api.reporting import REPORTED_EPISODES
from gaze.cli.output import emit, emit_json, say
from gaze.core.util.values import Json, json_text
from gaze.models.messages import parts_of
from gaze.pages.paper.tables import cautions, interval_of, one_line, p_values
from gaze.scoring.metrics.specs import PER_LABEL, label_in, of_label
from gaze.scoring.summary import unfinished_cases

_UNPRINTED = ("profile", "image", "loop", "search", "tool_definitions", "pictures_in_tool_messages")
"""A dry run gives these settings only with --json, because they are long and seldom changed."""


def finish_with(summary: Json, as_json: bool, run: Path | None = None) -> None:
    """Print a summary and the path of its report, then exit with status 1 if it is incomplete."""
    (emit_json if as_json else _print_summary)(summary)
    incomplete = _say_troubles(summary, "gaze:")
    if run is not None and (report := run.absolute() / "report.html").is_file():
        if summary["cases"] > REPORTED_EPISODES:
            say(
                f"The report lists the first {REPORTED_EPISODES:,} of {summary['cases']:,} "
                f"episodes. To list them all: gaze report {run} --out all.html"
            )
        say(f"Report: {report}")
    raise typer.Exit(1 if incomplete else 0)


def finish_grid(grid: Json, as_json: bool, out: Path) -> None:
    """Do as `finish_with` does, for the runs of several models or arms."""
    summaries = grid["summaries"].items()
    if as_json:
        emit_json(grid)
    elif "baseline" in grid:
        print_comparison(grid)
    else:  # with no truth there is nothing to compare
        for name, summary in summaries:
            emit(f"{out / name}: {summary['answered']} of {summary['cases']} cases answered")
    incomplete = [name for name, summary in summaries if _say_troubles(summary, f"gaze: {name}:")]
    if incomplete:
        say("gaze: Run the same command again before you trust these differences.")
    if (report := out.absolute() / "report.html").is_file():
        say(f"Report: {report}")
    raise typer.Exit(1 if incomplete else 0)


def _say_troubles(summary: Json, prefix: str) -> bool:
    """Print a run's warnings and failures, and return whether its scores are incomplete."""
    judge, troubles = summary.get("judge") or {}, []
    if summary.get("stopped"):
        troubles.append(f"The run stopped early: {summary['stopped']}")
    troubles += unfinished_cases(summary)
    if count := judge.get("undecided"):
        reason = judge["error"] or "score again with --judge-model"
        troubles.append(f"{count} replies have no verdict and count as wrong: {reason}")
    if (searches := summary.get("searches")) and searches["failed"]:
        say(
            f"{prefix} {searches['failed']} of {searches['calls']} searches failed, and their "
            f"cases went on without them. The first error was: {searches['error']}"
        )
    for trouble in (*summary.get("warnings", ()), *troubles):
        say(f"{prefix} {trouble}")
    return bool(troubles)


def finish_dry_run(plan: Json, as_json: bool) -> None:
    (emit_json if as_json else _print_dry_run)(plan)
    for warning in plan["warnings"]:
        say(f"gaze: {warning}")


def _print_dry_run(plan: Json) -> None:
    runs = plan.get("runs", {})
    first = next(iter(runs.values()), plan)
    emit(f"A dry run: {first['cases']} episode(s) are ready, and nothing was sent.\n")
    for name, value in first["settings"].items():
        if value not in (None, [], {}) and not name.endswith("_sha256") and name not in _UNPRINTED:
            emit(f"{name}: {value if isinstance(value, str) else json_text(value)}")
    for message in first["first_messages"]:
        texts = (part.get("text", "[the picture]") for part in parts_of(message))
        emit("\n".join((f"\n--- {message['role']} ---", *texts)))
    if first["note"]:
        emit(f"\n{first['note']}")
    if runs:
        emit(f"\nThat is the first of {len(runs)} runs, with {plan['cases']:,} episodes in all:")
    for name, run in runs.items():
        emit(f"  {name}: {_amounts(run['estimate'])}")
    emit(f"\nEstimate: {_amounts(plan['estimate'])}")
    for line in plan["estimate"]["assumptions"]:
        emit(f"  {line}")
    emit(f"\nWhat would be sent: {first['sheet']}")


def _amounts(estimate: Json) -> str:
    tokens, cost = "{low:,} to {high:,} tokens".format(**estimate["tokens"]), estimate["cost"]
    if cost is None:
        return tokens
    low, high = (f"${each:,.{2 if each >= 0.1 else 4}f}" for each in cost.values())
    return f"{tokens}, {low} to {high}"


def print_comparison(comparison: Json) -> None:
    """Print two runs on every metric, or more runs in one table of the main metrics."""
    if len(comparison["runs"]) > 1:
        _print_runs(comparison)
        return
    baseline, run = comparison["baseline"], comparison["runs"][0]
    emit(f"Baseline {_title(baseline)}\n{_tool_use(baseline['tool_use'])}")
    left_out = f"; {run['unpaired']} unpaired episodes are left out" if run["unpaired"] else ""
    changes = "; ".join(run["changes"]) or "none"
    emit(f"\n{_title(run)}{left_out}\n{_tool_use(run['tool_use'])}\nChanges: {changes}\n")
    rows = [("metric", "baseline", "this run", "difference", "95% interval", "p", "Cohen's d")]
    for name, each in _with_subgroups(run):
        if name.startswith("blind_"):  # a blind guess scores the same in every run
            continue
        effect = "" if each["cohens_d"] is None else f"{each['cohens_d']:+z.2f}"
        values = (f"{each['first']:.3f}", f"{each['value']:.3f}", f"{each['difference']:+z.3f}")
        chance = "< 0.001" if each["p"] < 0.001 else f"{each['p']:.3f}"
        rows.append((name, *values, interval_of(each), chance, effect))
    _print_table(rows)
    if run["not_compared"]:
        emit(f"\nOnly one of the two runs has {', '.join(run['not_compared'])}.")


def _print_runs(comparison: Json) -> None:
    baseline, names = comparison["baseline"], comparison["table_metrics"]

    def lines(run: Json, scores: Json, tests: Json) -> list[list[str]]:
        """Return a run's row of scores, and below it a row of p values if it was tested."""
        values = [f"{scores[n]['value']:.3f}" if n in scores else "-" for n in names]
        changes = (f" {tests[n]['difference']:+z.3f}" if n in tests else " " * 7 for n in names)
        first = [one_line(run["name"]), *map(str.__add__, values, changes)]
        second = ["  p (Holm)", *(p_values(tests.get(n)) for n in names)]
        return [first, second] if tests else [first]

    rows = [["run", *names], *lines(baseline, baseline["scores"], {})]
    for run in comparison["runs"]:
        rows += lines(run, run["scores"], run["metrics"])
    parts = (item for run in comparison["runs"] for item in run["subgroups"].items())
    for name in dict.fromkeys(name for name, part in parts if "column" in part):
        found = [(run, run["subgroups"].get(name)) for run in comparison["runs"]]
        tests = [(run, part["metrics"]) for run, part in found if part]
        first = {n: {"value": each["first"]} for _, own in tests for n, each in own.items()}
        rows += [[""] * len(rows[0]), [name, *names], *lines(baseline, first, {})]
        rows += [line for run, own in tests for line in lines(run, own, own)]
    _print_table(rows)
    emit(
        f"\nEach score is followed by its difference from {baseline['name']}. Holm's correction "
        "is over the runs, for each metric.\nFor every metric with its interval, compare two runs."
    )
    for caution in cautions(comparison):
        emit(caution)


def _print_summary(summary: Json) -> None:
    title = ", ".join(filter(None, map(summary.get, ("benchmark", "model", "arm"))))
    emit("\n".join(filter(None, (title, summary["note"]))))
    emit(f"{_cases(summary)}: {summary['answered']} answered, {_failed(summary)}\n")
    by_column = {name: part for name, part in summary["subgroups"].items() if "column" in part}
    others = {name: part for name, part in summary["subgroups"].items() if name not in by_column}
    if summary["metrics"]:
        _print_scores(summary | {"subgroups": others})
    else:
        emit("There is no truth, so nothing is scored. `gaze export` writes the answers as CSV.")
    for name, part in by_column.items():
        emit(f"\n{name}{'' if part['value'] else '(empty)'}: {_cases(part)}, {_failed(part)}")
        _print_scores(part | {"subgroups": {}})
    if matcher := summary.get("matcher"):
        own = ", with your synonyms" if matcher["synonyms"] else ""
        versions = f"revision {matcher['revision']}, {matcher['ontology']}"
        emit(f"\nDiagnoses are matched by the {matcher['rule']} rule ({versions}){own}.")
    if summary["judge"] and any(name.endswith("_judged") for name in summary["metrics"]):
        emit(f"\nThe _judged metrics rest on the verdicts of a model, {summary['judge']['model']}.")
    if (usage := summary["usage"])["total_tokens"]:
        emit(f"\n{_tool_use(summary['tool_use'])}\n{_amount(usage['total_tokens'], usage['cost'])}")
    spent, judge = summary["spent"], summary["spent"]["judge"]
    if judge["replies"]:
        emit(f"The judge: {_amount(judge['total_tokens'], judge['cost'])}")
    if count := spent["unanswered"]:
        emit(f"{count:,} request(s) got no reply. Each is counted as much as the mean reply.")
    if judge["replies"] or count:
        emit(f"In all: {_amount(spent['tokens'], spent['cost'])}")


def _amount(tokens: int, cost: float | None) -> str:
    return f"{tokens:,} tokens" + ("" if cost is None else f", ${cost:.2f}")


def _print_scores(scores: Json) -> None:
    named = ((name, each) for name, each in _with_subgroups(scores) if not label_in(name))
    rows = [(name, f"{each['value']:.3f}", interval_of(each)) for name, each in named]
    _print_table([("metric", "value", "95% interval"), *rows])
    matrix, metrics = scores.get("confusion_matrix", {}), scores["metrics"]
    if len(matrix.get("by_label", ())) > 1:
        kinds = [kind for kind in PER_LABEL if kind in metrics]
        lines = [["label", *kinds, "tp", "fn", "fp", "tn"]]
        for label, counts in matrix["by_label"].items():
            found = (metrics.get(of_label(kind, label)) for kind in kinds)
            values = (f"{each['value']:.3f}" if each else "-" for each in found)
            lines.append([label, *values, *map(str, counts.values())])
        emit("")
        _print_table(lines)
    if "counts" in matrix:
        lines = [["truth \\ predicted", *matrix["labels"], "failed or other"]]
        for at, label in enumerate(matrix["labels"]):
            lines.append([label, *map(str, matrix["counts"][at]), str(matrix["other"][at])])
        emit("")
        _print_table(lines)


def print_figures(figures: Json) -> None:
    """Print figures with their intervals and, where they have one, the number that they count."""
    rows = [
        (k, f"{v['value']:.3f}", interval_of(v), str(v.get("n", ""))) for k, v in figures.items()
    ]
    _print_table([("figure", "value", "95% interval", "n"), *rows])


def _with_subgroups(scores: Json) -> list[tuple[str, Json]]:
    return list(scores["metrics"].items()) + [
        (f"{name}, {subgroup} ({part['cases']})", each)
        for subgroup, part in scores["subgroups"].items()
        for name, each in part["metrics"].items()
    ]


def _title(run: Json) -> str:
    return f"{run['run']} ({run['model']}, {run['arm']}): {_cases(run)}, {_failed(run)}"


def _cases(tally: Json) -> str:
    count, repeats = tally["cases"], tally.get("repeats") or 1
    if repeats > 1:
        return f"{count} episodes, {repeats} for each case"
    return "1 case" if count == 1 else f"{count} cases"


def _failed(tally: Json) -> str:
    causes = ", ".join(f"{count} {cause}" for cause, count in tally["failures"].items())
    return f"{tally['failed']} failed" + (f" and scored zero ({causes})" if causes else "")


def _tool_use(use: Json) -> str:
    tools = ", ".join(
        f"{name} {each['calls_per_case']:.2f}" for name, each in use["by_tool"].items()
    )
    share, calls = use["share_of_cases"], use["calls_per_case"]
    text = f"Tools in {share:.0%} of cases, {calls:.2f} calls a case"
    return f"{text} ({tools})" if tools else text


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        padded = (cell.rjust(width + 3) for cell, width in zip(cells, widths, strict=True))
        emit(name.ljust(first) + "".join(padded))
