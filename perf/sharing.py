"""CPU and memory where episodes share a scan or grow long. Each is measured at two sizes.

    python perf/sharing.py [questions] [attempts] [trace] [mcp] [study]

Each measurement has a process of its own. The model is scripted.
"""

import asyncio
import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

BRATS = Path(__file__).resolve().parents[2] / "shared/data/studies/brats"
ANSWER = {"answer": "yes", "confidence": 0.9}


class Scripted:
    """Makes each turn's calls, then answers."""

    supports_multipart_tool_content = False

    def __init__(self, turns=(), answer=ANSWER):
        self.turns, self.answer = turns, json.dumps(answer)

    async def generate_chat(self, messages, **_):
        from gaze import GenerationLog

        turn = sum(message["role"] == "assistant" for message in messages)
        calls = calls_of(self.turns[turn], turn) if turn < len(self.turns) else None
        return "" if calls else self.answer, calls, GenerationLog(10, 5, "stop")

    async def aclose(self):
        pass


def calls_of(wanted, turn=0):
    return [
        {"id": f"{turn}-{n}", "name": name, "arguments": json.dumps(arguments)}
        for n, (name, arguments) in enumerate(wanted)
    ]


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def peak_mb():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def cpu():
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def texture(width, height, top, dtype):
    noise = np.random.default_rng(0).random((height // 4, width // 4), np.float32)
    return (
        cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 1) * top
    ).astype(dtype)


def write_inputs(names):
    if "questions" in names:
        import nibabel

        voxels = np.repeat(texture(512, 512, 2000, np.int16)[..., None], 300, axis=2)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), "volume.nii.gz")
    cv2.imwrite("large.png", texture(3328, 4096, 4000, np.uint16))
    cv2.imwrite("slice.png", texture(1024, 1024, 255, np.uint8))


def questions(count):
    import gaze

    rows = [
        {"id": n, "image": "volume.nii.gz", "question": f"Is sign {n} there?", "answer": "yes"}
        for n in range(count)
    ]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    adapter = Scripted([[("look", {"slice": 100})]])
    summary = gaze.evaluate_sync("cases.jsonl", f"run-{count}", adapter=adapter)
    assert summary["answered"] == count
    return {"s of CPU": cpu(), "MB at the peak": peak_mb()}


async def attempts(count):
    import gaze
    from gaze.verifiers import Environment

    reader = gaze.SimpleProcessor(system_prompt="Read.", user_message="Is there a mass?")
    environment = Environment.of_processor(reader, lambda *_: 1.0, [{"image": "large.png"}])
    calls = calls_of([("zoom", {"factor": 2}), ("adjust_contrast", {"factor": 1.5})])

    async def begun():
        attempt = await environment.reset(0)
        await attempt.step({"tool_calls": calls[:1]})
        return attempt

    await begun()
    before, began = resident_mb(), cpu()
    group = [await begun() for _ in range(count)]
    in_flight = resident_mb()
    for attempt in group:
        assert (await attempt.step(json.dumps(ANSWER))).reward == 1
    return {
        "s of CPU": cpu() - began,
        "MB each in flight": (in_flight - before) / count,
        "MB each when done": (resident_mb() - before) / count,
    }


def trace(turns):
    import gaze

    def read(count):
        script = [  # no two pictures are alike, as a trace stores a repeated one once
            [("window_level", {"center": 100 + turn, "width": 200 + n}) for n in range(32)]
            for turn in range(count)
        ]
        loop = gaze.AgenticConfig(max_turns_limit=turns + 2)
        options = {"adapter": Scripted(script), "max_turns": turns + 2, "agentic_config": loop}
        return gaze.analyze_sync("slice.png", user="Read.", **options)

    read(0)
    before, began = resident_mb(), cpu()
    size = sum(map(len, read(turns).trace.lines)) / 2**20
    grown = peak_mb() - before
    return {"s of CPU": cpu() - began, "MB of trace": size, "times the trace": grown / size}


async def mcp(pictures):
    from gaze.agent.setup import Arm
    from gaze.cli.mcp_server.root import Root
    from gaze.cli.mcp_server.session import Session
    from gaze.core.config import get_config
    from gaze.core.geometry import BoxFormat
    from gaze.viewer.tools.catalogue import Catalogue

    config = get_config()
    viewing = BoxFormat.XYXY_PX, 1024, Arm(), Catalogue(config.image)
    session = Session(Root(Path.cwd()), Path("traces"), config, *viewing)
    await session.call("open_study", {"path": "slice.png"})

    async def show(count):
        for n in range(count):
            assert not (
                await session.call("window_level", {"center": 100 + n / 100, "width": 200})
            ).failed

    await show(20)
    before, began = resident_mb(), cpu()
    await show(pictures)
    grown = resident_mb() - before
    await session.aclose()
    return {"s of CPU": cpu() - began, "kB for each picture": 1024 * grown / pictures}


def study(episodes):
    """Ten calls on the four sequences of a BraTS case, decoded afresh for each episode."""
    import nibabel

    import gaze

    case = min(path for path in BRATS.iterdir() if path.is_dir())
    (truth,) = case.glob("*seg*")
    paths = sorted(set(case.glob("*.nii*")) - {truth})
    middle = int(np.argmax((np.asarray(nibabel.load(truth).dataobj) > 0).sum(axis=(0, 1))))
    first = [
        ("look", {"image": 0, "slice": middle - 8, "last_slice": middle + 8}),
        *(("look", {"image": image, "slice": middle}) for image in (3, 2, 1)),
        ("look", {"show": "images"}),
        ("look", {"show": "planes"}),
        ("look", {"image": 0, "slice": middle}),
        ("segment_volume", {"box": [150, 150, 330, 330]}),
        ("look", {"plane": "coronal"}),
        ("look", {"plane": "sagittal"}),
    ]
    options = {"user": "Read.", "toolset": "viewer", "max_turns": 12}

    def read():
        return gaze.analyze_sync(paths, adapter=Scripted([[call] for call in first]), **options)

    result = read()
    failures = [each.error for turn in result.turns for each in turn.tool_results if each.error]
    assert not failures, failures
    began = time.process_time()
    for _ in range(episodes):
        read()
    pixels = sum(width * height for width, height in (view.size for view in result.trace.views))
    return {
        "s of CPU": time.process_time() - began,
        "MB at the peak": peak_mb(),
        "picture tokens an episode": pixels / 28**2,
    }


SIZES = {
    questions: (1, 16, 160),
    attempts: (32, 320),
    trace: (3, 30),
    mcp: (100, 1000),
    study: (1, 10),
}


def main():
    works = {work.__name__: work for work in SIZES}
    if sys.argv[1:2] == ["--one"]:
        found = works[sys.argv[2]](int(sys.argv[3]))
        print(json.dumps(asyncio.run(found) if asyncio.iscoroutine(found) else found))
        return
    names = sys.argv[1:] or [name for name in works if name != "study" or BRATS.exists()]
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(names)
        for name in names:
            least = None
            for size in SIZES[works[name]]:
                command = [sys.executable, script, "--one", name, str(size)]
                found = json.loads(subprocess.check_output(command))
                least = least or found
                figures = (
                    f"{value:.2f} {unit}"
                    + (f" ({value / least[unit]:.1f}x)" if least[unit] else "")
                    for unit, value in found.items()
                )
                print(f"{name} {size}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
