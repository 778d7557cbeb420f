"""Ask whether the viewer helps a model on your cases, against a control with blanked pictures.

python examples/do_tools_help.py CASES MODEL
"""

import sys

import gaze

cases, model = sys.argv[1:]
runs = [f"runs/{arm}" for arm in ("blank-tools", "tools")]
for run in runs:
    gaze.evaluate_sync(cases, run, model=model, arm=run.removeprefix("runs/"))

for name, change in gaze.compare(*runs)["runs"][0]["metrics"].items():
    print("{name:18} {difference:+.3f} ({low:+.3f} to {high:+.3f})".format(name=name, **change))
print(gaze.write_report(*runs, out="comparison.html"))
