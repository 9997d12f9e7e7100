# `make demo` and `make test` build their own environment. To test another TensorFlow:
#   make test VENV=.venv-2.15 TENSORFLOW=tensorflow-cpu==2.15.1
PYTHON ?= python3
VENV ?= .venv
TENSORFLOW ?= tensorflow
BIN := $(VENV)/bin
DEMO := out/demo

.PHONY: demo test lint

$(VENV)/ready: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet "$(TENSORFLOW)" --editable ".[demo,plot,test]"
	touch $@

# BFC is the allocator that GPUs use, and the one on a CPU that reports resident bytes.
demo: $(VENV)/ready
	rm -rf $(DEMO)
	TF_CPP_MIN_LOG_LEVEL=2 TF_CPU_ALLOCATOR_USE_BFC=true $(BIN)/python examples/digits.py \
		--profile_dir=$(DEMO) --profile_every_n_steps=50 --profile_batch_size=128
	@echo && $(BIN)/profhooks summary $(DEMO) --by op --top 5
	@echo && $(BIN)/profhooks memory $(DEMO) --by role --top 5
	@echo && echo "Timeline:    open $(DEMO)/timeline-50.json at https://ui.perfetto.dev"
	@echo "TensorBoard: $(BIN)/tensorboard --logdir $(DEMO)"
	@echo "Memory log:  $(DEMO)/memory.jsonl"
	@echo "Raw traces:  $(BIN)/profhooks summary $(DEMO)"
	@$(BIN)/profhooks report $(DEMO) -o $(DEMO)/report.html

test: $(VENV)/ready
	$(BIN)/python -m pytest -q -n 2 $(PYTEST_FLAGS)

lint: $(VENV)/ready
	$(BIN)/python -m pip install --quiet --editable ".[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
