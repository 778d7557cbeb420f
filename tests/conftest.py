import importlib.util
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("offline"))
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip on a developer's machine, but never let CI pass without the test."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    prefixes = ("OPENAI_", "OPENROUTER_", "LMSTUDIO_", "GAZE_", "NCBI_", "GEMINI_", "ANTHROPIC_")
    for name in list(os.environ):
        if name.startswith((*prefixes, "AZURE_OPENAI_", "GOOGLE_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        unavailable("the sample data is not in ../shared/data")
    return DATA


def cached_model(name):
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "llguidance"))):
        unavailable("the 'local' extra is not installed")
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(weights, str):
        unavailable(f"{name} is not downloaded: run `make models`")
    return str(Path(weights).parent)


@pytest.fixture(scope="session")
def small_vlm():
    return cached_model("HuggingFaceTB/SmolVLM-256M-Instruct")


@pytest.fixture(scope="session")
def small_lm():
    return cached_model("HuggingFaceTB/SmolLM2-135M-Instruct")
