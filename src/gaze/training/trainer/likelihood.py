"""Compute the log-probabilities of replies, with gradients.

Each reply is scored after the very prompt that it was written for. One sequence for a whole episode
would not do: templates respace earlier replies, and tokenizers split them anew.

Prompts repeat one another, within an episode and across a group. For a plain decoder (see
`models.embedded.decoding`) they are merged into a tree of shared prefixes and read in one pass, in
which each position attends to its ancestors alone. Pictures come from the cache of features, which
holds because the vision tower is frozen. Any other architecture reads each prompt by itself.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from gaze.models.embedded.decoding import is_plain, tiles_of
from gaze.models.embedded.loading import Loaded
from gaze.models.embedded.memory import Mark
from gaze.training.trainer.policy import Exchange

_Episodes = Sequence[Sequence[Exchange]]
_TREE_POSITIONS = 4096
"""A tree with more positions takes no further episode, because attention costs their square."""
_PER_TOKEN = {"attention_mask": 1, "token_type_ids": 0, "mm_token_type_ids": 0}
"""These inputs have a value for each token. Each is listed with its value for a reply's tokens."""


def log_probabilities(
    network: Any, model: Loaded, episodes: _Episodes, temperature: float = 1.0
) -> list[Any]:
    """Return a tensor for each episode, with a value for each of its targets.

    `network` is the model as Accelerate wraps it.
    """
    exchanges = [exchange for episode in episodes for exchange in episode]
    read = _read_together if is_plain(model) else _read_apart
    scores = torch.cat(list(read(network, model, episodes))).float() / temperature
    barred = np.zeros(scores.shape, bool)
    for row, target in enumerate(target for each in exchanges for target in each.targets):
        if target.allowed is not None:
            barred[row] = np.unpackbits(target.allowed, count=barred.shape[1]) == 0
    scores = scores.masked_fill(torch.from_numpy(barred).to(scores.device), -torch.inf)
    tokens = _longs([token for each in exchanges for token in each.target_tokens], model)
    found = scores.log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    return list(found.split([sum(len(each.targets) for each in episode) for episode in episodes]))


def _read_apart(network: Any, model: Loaded, episodes: _Episodes) -> Iterator[Any]:
    for exchange in (exchange for episode in episodes for exchange in episode):
        inputs = {name: value.to(model.network.device) for name, value in exchange.prompt.items()}
        reply = _longs([exchange.reply[:-1]], model)
        added = {name: torch.full_like(reply, value) for name, value in _PER_TOKEN.items()}
        added["input_ids"] = reply
        for name, value in inputs.items():
            if name in added:
                inputs[name] = torch.cat([value, added[name].to(value.dtype)], dim=1)
            elif value.is_floating_point():
                inputs[name] = value.to(model.network.dtype)
        length = len(exchange.reply)
        logits = network(**inputs, use_cache=False, logits_to_keep=length).logits[0, -length:]
        yield logits[[target.at for target in exchange.targets]]


def _read_together(network: Any, model: Loaded, episodes: _Episodes) -> Iterator[Any]:
    tree = _PrefixTree(model)
    for episode in episodes:
        if len(tree.tokens) > _TREE_POSITIONS:
            yield tree.logits(network)
            tree = _PrefixTree(model)
        for exchange in episode:
            tree.add(exchange)
    yield tree.logits(network)


class _PrefixTree:
    def __init__(self, model: Loaded) -> None:
        self._model = model
        self.tokens: list[int] = []
        self._parents: list[int] = []
        self._children: dict[tuple[int, Mark], int] = {}
        self._features: dict[int, Any] = {}
        """The features of each node that lies within a picture."""
        self._wanted: list[int] = []
        """For each target, the node whose logits predict it."""

    def add(self, exchange: Exchange) -> None:
        model, network = self._model, self._model.network
        prompt = exchange.prompt["input_ids"][0].tolist()
        pixels = {
            name: value.to(network.device, network.dtype if value.is_floating_point() else None)
            for name, value in exchange.prompt.items()
        }
        pictured: dict[int, tuple[Mark, Any]] = {}
        for digest, places, encode in tiles_of(network, pixels, prompt):
            with torch.no_grad():
                features = model.memory.tile(digest, encode)
            pictured |= {at: (digest, row) for at, row in zip(places, features, strict=True)}
        node, path = -1, []
        for at, token in enumerate([*prompt, *exchange.reply[:-1]]):
            mark, row = pictured.get(at, (token, None))
            parent, node = node, self._children.setdefault((node, mark), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self._parents.append(parent)
                if row is not None:
                    self._features[node] = row
            path.append(node)
        self._wanted += [path[len(prompt) + target.at - 1] for target in exchange.targets]

    def logits(self, network: Any) -> Any:
        model = self._model
        seen = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self._parents):
            if parent >= 0:
                seen[node] |= seen[parent]
        vectors = model.network.get_input_embeddings()(_longs([self.tokens], model)).clone()
        if self._features:
            features = torch.stack(list(self._features.values()))
            vectors[0, list(self._features)] = features.to(vectors)
        hidden = torch.from_numpy(~seen).to(vectors.device)[None, None]
        return network(
            inputs_embeds=vectors,
            attention_mask=hidden.to(vectors.dtype) * torch.finfo(vectors.dtype).min,
            position_ids=_longs(seen.sum(1)[None] - 1, model),
            logits_to_keep=_longs(self._wanted, model),
            use_cache=False,
        ).logits[0]


def _longs(values: Any, model: Loaded) -> Any:
    return torch.tensor(values, dtype=torch.long, device=model.network.device)
