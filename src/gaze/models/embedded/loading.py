"""This module finds a model, loads it quietly, and shares it between adapters."""

import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gaze.core.errors import GazeError, ModelSetupError, import_extra
from gaze.core.util.quiet import download_bars_only, quiet
from gaze.core.util.values import shorten
from gaze.models.embedded.memory import Memory
from gaze.models.embedded.writer import Vocabulary


@dataclass(frozen=True)
class ModelSpec:
    """This names a model and how to load it. Adapters with equal specs share the weights."""

    name: str
    device: str
    dtype: Any
    trust_remote_code: bool
    bits: int | None
    flash_attention: bool
    split_images: bool


@dataclass(eq=False)
class Loaded:
    """This is a model in memory. Only the worker thread touches one."""

    name: str
    network: Any
    processor: Any
    """For a text-only model, this is the tokenizer itself."""
    sees: bool
    vocabulary: Vocabulary
    parameters: int
    context: int | None
    memory: Memory = field(default_factory=Memory)


_LOADED: weakref.WeakValueDictionary[ModelSpec, Loaded] = weakref.WeakValueDictionary()


def load(spec: ModelSpec) -> Loaded:
    """Return the model, which stays in memory for as long as some adapter holds it."""
    if (model := _LOADED.get(spec)) is None:
        model = _LOADED[spec] = load_unshared(spec)
    return model


def load_unshared(spec: ModelSpec) -> Loaded:
    """Load a copy of the model that no adapter shares, so that its weights may be changed."""
    name, folder = spec.name, Path(spec.name).expanduser()
    is_path = folder.is_dir() or folder.is_absolute() or name.startswith(".")
    if is_path and not (folder / "config.json").is_file():  # this need not wait for slow imports
        raise ModelSetupError(f"{name} is not a model folder: it has no config.json.", name)
    for module in ("torch", "transformers", "llguidance"):
        import_extra(module, "local")
    try:
        with quiet(), download_bars_only():
            if is_path:
                return _read(spec, str(folder), offline=True)
            # A model that is already downloaded needs no network, and should not wait for one.
            with suppress(OSError, ValueError, ModelSetupError):
                return _read(spec, name, offline=True)
            return _read(spec, name, offline=False)
    except GazeError:
        raise
    except Exception as error:  # Transformers has no error type of its own
        reason = shorten(" ".join(str(error).split()) or type(error).__name__, 300)
        raise ModelSetupError(f"Could not load the model {name}: {reason}", name) from error


def _read(spec: ModelSpec, where: str, offline: bool) -> Loaded:
    transformers = import_extra("transformers", "local")
    options = {"trust_remote_code": spec.trust_remote_code, "local_files_only": offline}
    config = transformers.AutoConfig.from_pretrained(where, **options)
    custom = "AutoModelForImageTextToText" in (getattr(config, "auto_map", None) or {})
    sees = custom or type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    reader = _processor_class(transformers, config) if sees else transformers.AutoTokenizer
    processor = reader.from_pretrained(where, **options)
    if not getattr(processor, "chat_template", None):
        message = f"{spec.name} has no chat template. Choose an instruction-tuned model."
        raise ModelSetupError(message, spec.name)
    if sees and not spec.split_images:
        _keep_whole(processor.image_processor)

    kind = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    network = _weights(kind, where, spec, options)
    tokenizer = processor.tokenizer if sees else processor
    text = config.get_text_config()
    declared = network.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
    ends = [token for token in dict.fromkeys(ends) if token is not None]
    vocabulary = Vocabulary(tokenizer, text.vocab_size, ends)
    context = getattr(text, "max_position_embeddings", None)
    parameters = network.num_parameters()
    return Loaded(spec.name, network, processor, sees, vocabulary, parameters, context)


def _processor_class(transformers: Any, config: Any) -> Any:
    """Return the processor's class. Without torchvision, its part for video is left out."""
    mapping = transformers.PROCESSOR_MAPPING
    if find_spec("torchvision") or type(config) not in mapping:
        return transformers.AutoProcessor
    kind = mapping[type(config)]
    parts = [name for name in kind.get_attributes() if name != "video_processor"]
    if parts == kind.get_attributes():
        return transformers.AutoProcessor
    return type(kind.__name__, (kind,), {"get_attributes": classmethod(lambda _: parts)})


def _keep_whole(images: Any) -> None:
    """Show each picture as one tile. Splitting it costs 17 times as much, and tools can zoom."""
    if getattr(images, "do_image_splitting", False):
        images.do_image_splitting = False
        if tile := getattr(images, "max_image_size", None):
            images.size = type(images.size)(**dict(tile))


def _weights(kind: Any, where: str, spec: ModelSpec, options: dict[str, Any]) -> Any:
    device = _best_device() if spec.device == "auto" else spec.device
    # Most CPUs emulate bfloat16, the usual stored type, several times slower than float32.
    dtype = "float32" if spec.dtype == "auto" and device == "cpu" else spec.dtype
    options = {**options, "dtype": dtype, "output_loading_info": True}
    if spec.flash_attention:
        options["attn_implementation"] = "flash_attention_2"
    if spec.bits:
        quantised = import_extra("transformers", "local").BitsAndBytesConfig
        options["quantization_config"] = quantised(**{f"load_in_{spec.bits}bit": True})
        options["device_map"] = spec.device
    network, report = kind.from_pretrained(where, **options)
    if missing := sorted(report["missing_keys"]):
        # Transformers fills these with random numbers, and only warns.
        message = f"{spec.name} lacks {len(missing)} of its weights, such as {missing[0]}."
        raise ModelSetupError(message, spec.name)
    return (network if spec.bits else network.to(device)).eval()


def _best_device() -> str:
    torch = import_extra("torch", "local")
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
