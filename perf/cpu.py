"""CPU per episode, for GAZE and its peers, in interleaved rounds against one scripted server."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from episode import server
from episode.slices import SIZES, at_size, parser_with_image

HERE = Path(__file__).resolve().parent
PEERS = {
    "gaze-vlm": ("with_gaze", ["gaze-vlm==0.1.1"]),
    "pydantic-ai": ("with_pydantic_ai", ["pydantic-ai-slim[openai]", "opencv-python-headless"]),
    "inspect-ai": ("with_inspect_ai", ["inspect-ai", "openai", "opencv-python-headless"]),
}
APIS = ("responses", "anthropic", "gemini")
"""GAZE again, speaking these in place of Chat Completions."""
EPISODES = 10


def python_with(name, packages):
    """Each peer has an environment of its own."""
    folder = HERE.parent / "build" / "peers" / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def start(url, image, python, module, arguments=(), source=None):
    variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "SCRIPTED_API_KEY": "none"}
    quiet = {"INSPECT_DISPLAY": "none", "LOGURU_LEVEL": "ERROR", "PYDANTIC_AI_NO_BANNER": "1"}
    variables |= {"PYTHONPATH": str(source.resolve())} if source else {}
    return subprocess.Popen(
        [python, "-m", f"episode.{module}", url, image, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=HERE,
        env={**os.environ, **variables, **quiet},
    )


def one_round(client, episodes):
    print(episodes, file=client.stdin, flush=True)
    return float(next(line for line in client.stdout if line.startswith("ms ")).split()[1])


def measure(programs, image, rounds):
    with server.running() as url, ExitStack() as stack:
        clients = {n: stack.enter_context(start(url, image, *each)) for n, each in programs.items()}
        times, sent = {name: [] for name in clients}, {}
        for name, client in clients.items():
            one_round(client, 2)  # imports and caches
            sent[name] = server.last_request(url)
        for _ in range(rounds):
            for name, client in clients.items():
                times[name].append(one_round(client, EPISODES))
    for name, each in times.items():
        print(
            f"  {name:12} {median(each):6.1f} ms ({min(each):.0f} to {max(each):.0f}), "
            f"{median(each) / median(times['GAZE']):5.2f} times GAZE, "
            f"{median(each) / median(times['floor']):.2f} times the floor; its last request had "
            f"{sent[name]['pictures']} pictures in {sent[name]['bytes'] // 1000} kB"
        )


def main():
    parser = parser_with_image(__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--apis", nargs="*", choices=APIS, default=APIS)
    parser.add_argument("--against", type=Path, nargs="*", default=[], help="Other checkouts' src.")
    options = parser.parse_args()
    programs = {"GAZE": (sys.executable, "with_gaze"), "floor": (sys.executable, "with_nothing")}
    programs |= {str(src): (sys.executable, "with_gaze", [], src) for src in options.against}
    programs |= {api: (sys.executable, "with_gaze", [api]) for api in options.apis}
    programs |= {
        name: (python_with(name, PEERS[name][1]), PEERS[name][0]) for name in options.peers
    }
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            print(f"{size} px: the median of {options.rounds} rounds of {EPISODES} episodes")
            measure(programs, at_size(options.image, size, folder), options.rounds)


if __name__ == "__main__":
    main()
