from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit_result


def command(
    files: Annotated[
        list[Path],
        Argument(help="PubMed XML, MEDLINE exports or JSON Lines, plain or gzipped; oldest first."),
    ],
    out: Annotated[Path, Option(help="The index to write.")],
    append: Annotated[bool, Option("--append", help="Add to an existing index.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build an offline literature index, which other commands search with --index."""
    from rich.console import Console
    from rich.progress import Progress

    from gaze.literature.indexing import build_index

    console, size = Console(stderr=True), sum(path.stat().st_size for path in files)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Indexing", total=size)

        def show(done: int) -> None:
            bar.update(task, completed=done, description="Indexing" if done < size else "Merging")

        records = build_index(files, out, append=append, progress=show)
    emit_result({"records": records}, f"Records in {out}: {records:,}.", as_json)
