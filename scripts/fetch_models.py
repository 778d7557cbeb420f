"""Download the small models that the tests run."""

import sys

from huggingface_hub import snapshot_download

for name in sys.argv[1:]:
    snapshot_download(
        name,
        allow_patterns=["*.json", "*.safetensors", "*.txt", "*.jinja"],
        ignore_patterns=["onnx/*"],
    )
