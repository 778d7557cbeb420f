"""The cost of scoring masks: seconds for each case, and the peak memory as the cases grow.

    python perf/studies.py DATA_SET PREDICTIONS

DATA_SET is in a known layout, and PREDICTIONS is a folder of masks named by case. The cases are
repeated under new ids to make up each count.
"""

import json
import resource
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from gaze.datasets.layouts import find_layout

STUDIES = Path(__file__).resolve().parents[2] / "shared/data/studies"
COUNTS = (4, 40)


def measure(rows: list[dict], masks: Path, count: int, folder: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of `gaze score`. The peak is the largest so far."""
    chosen = list(enumerate(islice(cycle(rows), count)))
    files = {
        "cases": [row | {"id": n} for n, row in chosen],
        "said": [{"id": n, "mask": str(next(masks.glob(f"{row['id']}.*")))} for n, row in chosen],
    }
    for name, lines in files.items():
        (folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    command = [sys.executable, "-m", "gaze", "score", folder / "cases", "--predictions"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, folder / "said"], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), after.ru_maxrss / 1024


def main() -> None:
    given = list(map(Path, sys.argv[1:])) or [STUDIES / "brats", STUDIES / "brats_predictions"]
    if not given[0].exists():
        sys.exit(__doc__)
    rows = find_layout(given[0]).rows
    with tempfile.TemporaryDirectory() as folder:
        few, many = (measure(rows, given[1].resolve(), count, Path(folder)) for count in COUNTS)
    for count, (seconds, peak) in zip(COUNTS, (few, many), strict=True):
        print(f"{count} cases: {seconds:.1f} s of CPU, {peak:.0f} MB")
    print(f"{(many[0] - few[0]) / (COUNTS[1] - COUNTS[0]):.2f} s for each further case")


if __name__ == "__main__":
    main()
