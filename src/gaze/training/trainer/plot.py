"""The picture of a training's rewards."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gaze._util.atomic_write import replacing


def plot_rewards(rewards: Sequence[float], path: Path) -> None:
    steps, window = range(1, len(rewards) + 1), max(5, len(rewards) // 10)
    smooth = [fmean(rewards[max(0, step - window) : step]) for step in steps]
    figure = Figure((7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, rewards, ".", color="0.6", label="Mean of the step's rollouts")
    axes.plot(steps, smooth, label=f"Mean of the last {window} steps")
    axes.set(xlabel="GRPO step", ylabel="Reward", xlim=(0, len(rewards) + 1))
    axes.set_ylim(min(0, *rewards) - 0.05, max(1, *rewards) + 0.05)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=120)
