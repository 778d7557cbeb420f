PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# verifiers 0.3 cannot be installed beside 0.4, so its tests have an environment of their own.
OLDER := .venv-verifiers-0.3
PIP := -m pip install --quiet --no-compile --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
# Transformers works differently once it finds torchvision, so the specialists' libraries lie apart.
SPECIALISTS := build/specialists
ORGANS := build/totalsegmentator
TEST_MODELS := HuggingFaceTB/SmolVLM-256M-Instruct HuggingFaceTB/SmolLM2-135M-Instruct \
	facebook/sam2.1-hiera-tiny

export HF_HUB_DISABLE_TELEMETRY := 1
# pip compiles nothing, so with this set each process of the tests would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check lint test test-all test-verifiers-0.3 test-specialists check-totalsegmentator \
	check-install check-llama bench models docs

demo: $(VENV)/.run
	$(BIN)/gaze demo

check: lint
	$(MAKE) --jobs 2 test-all test-verifiers-0.3 test-specialists check-install

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(VENV)/.dev
	$(PYTEST) -m 'not slow'

test-all: models
	$(PYTEST)

test-verifiers-0.3: $(OLDER)/.dev
	$(OLDER)/bin/pytest tests/verifiers_0_3

test-specialists: $(SPECIALISTS)/.installed
	PYTHONPATH=$(abspath $(SPECIALISTS)) OMP_NUM_THREADS=1 \
		$(BIN)/pytest tests/specialist_libraries -k 'not totalsegmentator'

check-totalsegmentator: $(SPECIALISTS)/.installed $(ORGANS)/.installed
	PYTHONPATH=$(abspath $(SPECIALISTS)):$(abspath $(ORGANS)) \
		$(BIN)/pytest tests/specialist_libraries -k totalsegmentator

check-install: $(VENV)/.dev
	$(BIN)/python scripts/check_install.py

check-llama: $(VENV)/.dev
	$(BIN)/python scripts/set_up_llama.py build/llama
	$(BIN)/pytest -m llama tests/test_llama_server.py

# The figures must not depend on whether the weights of SAM happen to be cached.
bench: export GAZE_SEGMENTER := weightless
bench: $(VENV)/.run
	$(BIN)/python perf/cpu.py $(if $(IMAGE),--image $(IMAGE))
	$(BIN)/python perf/throughput.py $(if $(IMAGE),--image $(IMAGE))
	$(BIN)/python perf/scaling.py $(if $(IMAGE),--image $(IMAGE))
	$(BIN)/python perf/predictions.py
	$(BIN)/python perf/long_text.py
	$(BIN)/python perf/sharing.py
	$(BIN)/python perf/studies.py
	$(BIN)/python perf/large_ct.py
	$(BIN)/python perf/volume.py
	$(BIN)/python perf/tokens.py
	$(BIN)/python perf/burned_in.py
	$(BIN)/python perf/start_up.py
	$(BIN)/python perf/cache_reuse.py

models: $(VENV)/.dev
	$(BIN)/python scripts/fetch_models.py $(TEST_MODELS)

docs: $(VENV)/.run
	$(BIN)/python scripts/write_reference.py

%/.pip:
	$(PYTHON) -m venv $*
	$*/bin/python $(PIP) 'pip>=25.1'
	touch $@

$(VENV)/.run: pyproject.toml constraints.txt $(VENV)/.pip
	$(BIN)/python $(PIP) --editable '.[local]'
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(BIN)/python $(PIP) --editable '.[all]' verifiers==0.4.0 --group check
	touch $@

# torchvision's compiled operators do not load beside a CPU build of torch, and none is needed.
$(SPECIALISTS)/.installed: $(VENV)/.dev
	$(BIN)/python $(PIP) --no-deps --upgrade --target $(@D) \
		flatbuffers ml_dtypes monai onnx onnxruntime torchvision torchxrayvision
	: > $(@D)/torchvision/_meta_registrations.py
	touch $@

$(ORGANS)/.installed: $(VENV)/.dev
	$(BIN)/python $(PIP) --no-deps --upgrade --target $(@D) \
		acvl_utils batchgenerators batchgeneratorsv2 blosc blosc2 connected-components-3d \
		deprecated dicom2nifti dynamic_network_architectures einops future graphviz h5py ndindex \
		nnunetv2 python-gdcm seaborn timm totalsegmentator wrapt xmltodict xvfbwrapper yacs
	touch $@

$(OLDER)/.dev: pyproject.toml constraints.txt $(OLDER)/.pip
	$(OLDER)/bin/python $(PIP) --editable '.[medmarks]' verifiers==0.3.1 --group pytest
	touch $@
