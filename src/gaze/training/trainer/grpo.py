"""Run TRL's GRPO on an `Environment`.

TRL groups the cases, turns rewards into advantages and computes the loss. It holds a rollout as one
row of tokens, which has no place for pictures or for a prompt that is encoded anew each turn. So
the row holds only the tokens that the policy chose, after a one-token "prompt" that is the
rollout's number, and the log-probabilities of that row are computed from the rollout itself.
"""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from datasets import Dataset
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from gaze.core.util.atomic_write import replacing
from gaze.core.util.blocking import run_blocking
from gaze.core.util.values import Json
from gaze.training.environment import Environment
from gaze.training.trainer.likelihood import log_probabilities
from gaze.training.trainer.policy import Exchange, Policy
from gaze.training.trainer.stage import Stage, steps_in

_FLAT_STEPS = 10
"""Training stops after this many steps if the reward has not varied within any group."""
_GAP = "log_probability_gap"


def reinforce(stage: Stage, policy: Policy, environment: Environment) -> Json:
    log = stage.run(_EpisodeTrainer(stage, policy, environment), "reward")
    return {
        "steps": len(log),
        "rewards": [each["reward"] for each in log],
        "steps_with_varied_reward": _count_varied(log),
        _GAP: max(each[_GAP] for each in log),
    }


class _EpisodeTrainer(GRPOTrainer):
    def __init__(self, stage: Stage, policy: Policy, environment: Environment) -> None:
        self._stage, self._policy, self._environment = stage, policy, environment
        self._rollouts: list[list[Exchange]] = []
        recipe, count = stage.recipe, len(environment.cases)
        at_once = math.gcd(recipe.batch_size, recipe.group_size)
        arguments = GRPOConfig(
            **stage.arguments(recipe.steps, recipe.learning_rate),
            num_generations=recipe.group_size,
            per_device_train_batch_size=at_once,
            gradient_accumulation_steps=recipe.group_size // at_once,
            temperature=recipe.temperature,
            loss_type="dapo",
            beta=0.0,
            pad_to_multiple_of=None,
        )
        # A step needs a case for each process.
        rows = range(max(count, PartialState().num_processes))
        super().__init__(
            stage.network,
            reward_funcs=_rewards,
            args=arguments,
            train_dataset=Dataset.from_dict({"prompt": [str(row % count) for row in rows]}),
            processing_class=getattr(stage.model.processor, "tokenizer", stage.model.processor),
            callbacks=[_RewardWatcher(stage)],
            rollout_func=self._sample,
        )

    def _sample(self, cases: list[str], _trainer: Any) -> Json:
        model = self._stage.model
        model.memory.forget_conversations()
        model.network.eval()
        try:
            self._rollouts, rewards = run_blocking(self._play(list(map(int, cases))))
        finally:
            model.network.train()
        chosen = [[t for each in rollout for t in each.target_tokens] for rollout in self._rollouts]
        return {
            "prompt_ids": [[number] for number in range(len(cases))],
            # TRL needs a token even of a rollout in which the grammar left no choice.
            "completion_ids": [tokens or [0] for tokens in chosen],
            "env_mask": [[1] * len(tokens) or [0] for tokens in chosen],
            "logprobs": None,
            "earned": rewards,
        }

    async def _play(self, cases: list[int]) -> tuple[list[list[Exchange]], list[float | None]]:
        step, rollouts, rewards = self.state.global_step + 1, [], []
        seeds = np.random.default_rng([self.args.seed, step, self.accelerator.process_index])
        self._environment.log_dir = self._stage.folder.traces(step)
        async with self._environment as environment:
            for case in cases:
                attempt = await environment.reset(case)
                rollouts.append(await self._policy.play(attempt, seeds))
                rewards.append(attempt.reward)
        return rollouts, rewards

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, _mask: Any, width: int, **_: Any
    ) -> tuple[Any, Any, None]:
        rollouts = [self._rollouts[number] for number in input_ids[:, 0].tolist()]
        rows = log_probabilities(model, self._stage.model, rollouts, self.temperature)
        sampled = [t.sampled for rollout in rollouts for each in rollout for t in each.targets]
        gaps = np.abs(torch.cat(rows).detach().cpu().numpy() - sampled)
        largest = self._metrics["train"][_GAP]  # TRL logs the mean of each list.
        largest[:] = [float(max([0, *largest, *gaps]))]
        padded = torch.stack([torch.nn.functional.pad(row, (0, width - len(row))) for row in rows])
        # The entropy is only logged, and the surprise at a sampled token estimates it.
        return padded, -padded.detach(), None

    def _send_telemetry(self) -> None:
        """Do nothing, because TRL would otherwise report each training to its makers."""


def _rewards(earned: list[float], **_: Any) -> list[float]:
    return earned


def _count_varied(log: list[Json]) -> int:
    return sum(each["frac_reward_zero_std"] < 1 for each in log)


class _RewardWatcher(TrainerCallback):
    def __init__(self, stage: Stage) -> None:
        self._plot = stage.folder.plot

    def on_log(self, _args: Any, state: Any, control: Any, **_: Any) -> None:
        log = steps_in(state)
        if len(log) >= _FLAT_STEPS and not _count_varied(log):
            control.should_training_stop = control.should_save = True

    def on_save(self, _args: Any, state: Any, _control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            _plot_rewards([each["reward"] for each in steps_in(state)], self._plot)


def _plot_rewards(rewards: list[float], path: Path) -> None:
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
