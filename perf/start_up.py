"""How long `import gaze` and `gaze --help` take."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

TIMED_IMPORT = "import time; t = time.perf_counter(); import gaze; print(time.perf_counter() - t)"


def importing():
    return float(subprocess.check_output([sys.executable, "-c", TIMED_IMPORT]))


def asking_for_help():
    began = time.perf_counter()
    subprocess.check_output([Path(sys.executable).with_name("gaze"), "--help"])
    return time.perf_counter() - began


if __name__ == "__main__":
    for name, timed in (("import gaze", importing), ("gaze --help", asking_for_help)):
        print(f"{name}: {1000 * median(timed() for _ in range(21)):.0f} ms, the median of 21")
