"""Peak memory and CPU of the commands, on runs of 1,000 and 10,000 made-up cases."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from episode.slices import at_size, parser_with_image

ANSWER = {
    "caption": "Axial MRI with a mass.",
    "diagnoses": ["glioma"],
    "findings": [{"label": "mass", "box": [100, 100, 200, 210], "confidence": 0.9}],
    "confidence": 0.9,
}


class Scripted:
    """Looks once, then answers."""

    supports_multipart_tool_content = False

    async def generate_chat(self, messages, **_):
        from gaze import GenerationLog

        calls = [{"id": "1", "name": "invert", "arguments": "{}"}] if len(messages) == 2 else None
        return "" if calls else json.dumps(ANSWER), calls, GenerationLog(10, 5, "stop")

    async def aclose(self):
        pass


EVALUATE = (
    "import gaze, scaling; gaze.evaluate_sync('cases.jsonl', 'run', adapter=scaling.Scripted())"
)
STEPS = {
    "run": ["-c", EVALUATE],
    "resume": ["-c", EVALUATE],
    "score": ["-m", "gaze", "score", "run"],
    "report": ["-m", "gaze", "report", "run", "--out", "all.html"],
}


class Cost(NamedTuple):
    seconds: float
    megabytes: int

    def __str__(self):
        return f"{self.seconds:.1f} s of CPU, {self.megabytes} MB"


def cost_of(arguments, folder):
    paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=variables, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)


def main():
    parser = parser_with_image(__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[1_000, 10_000])
    options, first = parser.parse_args(), {}
    for count in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            truth = {"image": at_size(options.image, 512, folder).name, "diagnosis": "glioma"}
            rows = (
                {
                    "id": n,
                    "boxes": [[100, 100, 200, 200 + n % 200]],
                    "caption": f"Mass {n}.",
                    **truth,
                }
                for n in range(count)
            )
            Path(folder, "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
            for name, arguments in STEPS.items():
                cost = cost_of(arguments, folder)
                ratio = cost.seconds / first.setdefault(name, cost.seconds)
                print(f"{count:,} cases, {name}: {cost}; {ratio:.1f} times the first", flush=True)


if __name__ == "__main__":
    main()
