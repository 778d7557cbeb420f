from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json, emit_result, say
from gaze.core.errors import InputError


def command(
    targets: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="A run, several to set side by side, or a study's folder."),
    ],
    unaided: Annotated[
        bool, Option("--unaided", help="Readers do the model's task, and never see its answers.")
    ] = False,
    summary: Annotated[
        bool, Option("--summary", help="Sum up the reviews so far, and start no app.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="The study's folder. By default it is beside the run.")
    ] = None,
    reader: Annotated[str | None, Option(help="Put this name in the link, to save typing.")] = None,
    seed: Annotated[
        int | None, Option(help="Fixes each reader's order. By default one is drawn and kept.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="By default a free one.")] = 0,
    images: Annotated[
        Path | None, Option(help="A folder of the scans, if they have moved.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a local web app in which readers review runs, blind, or read their cases unaided."""
    from gaze.review.results import write_results
    from gaze.review.server import serve
    from gaze.review.study import ReaderStudy, is_study, usual_folder
    from gaze.review.summary import summarise_study

    folder = out or usual_folder(targets, unaided)
    if is_study(targets[0]) and not (targets[1:] or out or seed):
        study = ReaderStudy.open(targets[0], images)
        if unaided and not study.stored.unaided:
            raise InputError(f"{targets[0]} is a review. For --unaided, name the run.")
    elif summary and not is_study(folder):
        raise InputError(f"There is no study in {folder}. Name the study's folder.")
    else:
        study = ReaderStudy.of_runs(targets, folder, unaided, seed, images)
    if summary:
        found = summarise_study(study) | {"files": write_results(study)}
        return emit_json(found) if as_json else _print_summary(found)

    def announce(link: str) -> None:
        link += f"?{urlencode({'reader': reader})}" if reader else ""
        say(f"{len(study.cases):,} case(s). Each action is saved in {study.path}.")
        say("Open this link in a browser. Ctrl-C stops the app.")
        emit_result({"link": link, "study": study.path}, link, as_json)

    serve(study, port, announce)
    write_results(study)
    return say(f"`gaze review {study.path} --summary` gives the results.")


def _print_summary(found: dict[str, Any]) -> None:
    from gaze.cli.tables import print_figures

    emit(f"{found['study']}: {found['cases']:,} case(s), {len(found['readers'])} reader(s)")
    for reader, own in found["readers"].items():
        pace = own.get("reading_seconds")
        emit(
            f"  {reader} finished {own['finished']:,}"
            + (f", in {pace['value']:.0f} s each" if pace else "")
        )
    tables = {f"{r['run']} ({r['model']}, {r['arm']})": r["metrics"] for r in found["runs"]}
    for title, figures in (tables | {"Agreement between readers": found["agreement"]}).items():
        if figures:
            emit(f"\n{title}")
            print_figures(figures)
    emit("")
    for name, parts in found["disputed"].items():
        emit(f"No majority in case {name}: {', '.join(parts)}")
    for each in found["comments"]:
        emit(f"{each['reader']} on case {each['id']}: {each['comment']}")
    files = found["files"]
    named = {f"The answers of {reader}": path for reader, path in files["runs"].items()}
    named |= {"The agreed answers": files["agreed"], "The agreed truth": files["truth"]}
    for name, path in named.items():
        if path:
            emit(f"{name}: {path}")
