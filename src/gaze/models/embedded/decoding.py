"""This module runs the network until a writer has finished its reply.

In a plain decoder the state at a position depends only on what came before it. Any prefix of its
cache can then be reused, and tokens that the grammar forces can be read in one pass. That fails
with sliding windows, recurrent layers, rotary positions that follow a picture's grid or the
prompt's length, and attention that looks ahead within a picture. So only architectures known to
be plain are stepped here, and the rest go through Transformers' `generate` from the start.
"""

import hashlib
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from gaze.core.errors import import_extra
from gaze.models.embedded.family import FAMILIES
from gaze.models.embedded.loading import Loaded
from gaze.models.embedded.memory import Mark, Memory
from gaze.models.embedded.writer import Writer

_CHUNK = 512
"""This many tokens are read between checks for cancellation."""


def decode(model: Loaded, inputs: Any, writer: Writer, reuse: bool) -> int:
    """Write a reply, and return the number of prompt tokens that came from the cache."""
    with import_extra("torch", "local").inference_mode():
        pixel_type = {"dtype": model.network.dtype} if model.sees else {}
        inputs = inputs.to(model.network.device, **pixel_type)
        if is_plain(model):
            return _step(model.network, inputs, writer, model.memory if reuse else Memory())
        _generate(model.network, inputs, writer)
        return 0


def is_plain(model: Loaded) -> bool:
    config, plain = model.network.config, FAMILIES["plain"]
    text = config.get_text_config()
    positions = (getattr(text, "rope_parameters", None) or {}).get("rope_type", "default")
    return (
        config.model_type in plain["vision_models" if model.sees else "text_models"]
        and text.model_type in plain["text_models"]
        and positions in plain["rope_types"]
        and not getattr(text, "sliding_window", None)
        and not model.network.is_remote_code()
    )


def _step(network: Any, inputs: Any, writer: Writer, memory: Memory) -> int:
    torch = import_extra("torch", "local")
    cache = import_extra("transformers", "local").DynamicCache(config=network.config)
    accepted = inspect.signature(network.forward).parameters
    options = {"cache" if "cache" in accepted else "past_key_values": cache, "logits_to_keep": 1}

    def embed(tokens: Sequence[int]) -> Any:
        return network.get_input_embeddings()(torch.tensor([tokens], device=network.device))

    def read(vectors: Any) -> Any:
        return network(inputs_embeds=vectors, use_cache=True, **options).logits[0, -1]

    tokens = inputs["input_ids"][0].tolist()
    tiles = tiles_of(network, inputs, tokens)
    pictured: dict[int, Mark] = {at: digest for digest, places, _ in tiles for at in places}
    marks = [pictured.get(at, token) for at, token in enumerate(tokens)]
    cached = memory.recall(marks, cache)

    vectors = embed(tokens)
    for digest, places, encode in tiles:
        if places[-1] >= cached and not writer.done:
            vectors[0, places] = memory.tile(digest, encode).to(vectors)
    # Reading the reply's forced opening with the prompt saves a pass.
    if opening := writer.forced():
        vectors = torch.cat([vectors, embed(opening)], dim=1)
        marks += opening
    for chunk in vectors[:, cached:].split(_CHUNK, dim=1):
        if not writer.done:
            logits = read(chunk)
    while not writer.done:
        written = [writer.choose(logits.float().cpu().numpy()), *writer.forced()]
        if not writer.done:
            logits = read(embed(written))
            marks += written
    if length := cache.get_seq_length():
        memory.keep(marks[:length], len(tokens), cache)
    return cached


def tiles_of(network: Any, inputs: Any, tokens: list[int]) -> list[tuple[bytes, list[int], Any]]:
    """Return each tile's digest, its places in the prompt, and a function that encodes it."""
    if (pixels := inputs.get("pixel_values")) is None:
        return []

    def encode(pixels: Any, mask: Any) -> Any:
        features = network.get_image_features(pixels, mask, return_dict=True).pooler_output[0]
        return features.reshape(-1, features.shape[-1])

    places = [at for at, token in enumerate(tokens) if token == network.config.image_token_id]
    each = len(places) // pixels.shape[1]
    masks = inputs.get("pixel_attention_mask")
    tiles = []
    for index in range(pixels.shape[1]):
        tile = pixels[:, index : index + 1]
        mask = None if masks is None else masks[:, index : index + 1]
        digest = hashlib.sha256(tile.float().cpu().numpy().tobytes()).digest()
        own = places[index * each : (index + 1) * each]
        tiles.append((digest, own, partial(encode, tile, mask)))
    return tiles


def _generate(network: Any, inputs: Any, writer: Writer) -> None:
    torch = import_extra("torch", "local")

    def choose(_tokens: Any, scores: Any) -> Any:
        only = torch.full_like(scores, -torch.inf)
        only[0, 0 if writer.done else writer.choose(scores[0].float().cpu().numpy())] = 0
        return only

    def done(tokens: Any, _scores: Any, **_: Any) -> Any:
        return torch.full((1,), writer.done, device=tokens.device)

    # The writer does all the sampling, so the model's own preferences are switched off.
    network.generate(
        **inputs,
        logits_processor=[choose],
        stopping_criteria=[done],
        max_new_tokens=writer.max_tokens,
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
    )
