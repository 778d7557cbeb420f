import importlib.util
import os
import runpy
import signal
from pathlib import Path

import pytest
from hypothesis import settings

DATA = (Path(__file__).resolve().parents[2] / "shared" / "data").resolve()
OFFLINE = Path(__file__).with_name("offline")
SLOW_MARKS = {"model", "llama"}
SLOW_FIXTURES = {"small_vlm", "small_lm", "browser"}

os.environ["HF_HUB_OFFLINE"] = "1"
# SAM would be the default here, as its weights are downloaded for the tests that name it.
os.environ["GAZE_SEGMENTER"] = "weightless"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
# Commands run in this process, so it gets the thread settings that they would make for themselves.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
# This guard refuses name look-ups as well as connections, both here and in every child process.
os.environ["PYTHONPATH"] = str(OFFLINE)
runpy.run_path(str(OFFLINE / "sitecustomize.py"))
# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every test that needs a real model or a browser as slow, before `-m` selects."""
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if marks & SLOW_MARKS or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def unavailable(reason):
    """Skip on a developer's machine, but never let CI pass without the test."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    prefixes = ("OPENAI_", "OPENROUTER_", "LMSTUDIO_", "GAZE_", "NCBI_", "GEMINI_", "ANTHROPIC_")
    for name in list(os.environ):
        if name.startswith((*prefixes, "AZURE_OPENAI_", "GOOGLE_")) and name != "GAZE_SEGMENTER":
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
