# Needs only Python 3.11+, Rust and make. Everything else goes into .venv.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
export VIRTUAL_ENV := $(VENV)
export PYO3_PYTHON := $(BIN)/python

.PHONY: build demo test conformance lint bench sweep scaling endurance clean
.PRECIOUS: $(VENV)/.%

build: $(VENV)/.build
	$(BIN)/maturin develop --release --quiet

demo: build $(VENV)/.demo
	$(BIN)/python examples/towns.py towns.png

test: build $(VENV)/.test
	cargo test --quiet
	$(BIN)/pytest

# scikit-learn's own tests, run on our estimators.
conformance: build $(VENV)/.conformance
	$(BIN)/python tests/conformance/run.py

lint: build $(VENV)/.test $(VENV)/.lint
	cargo fmt --check
	cargo clippy --quiet --all-targets -- -D warnings
	cargo clippy --quiet --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --quiet --no-deps
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml fast_cluster._fast_cluster

# make bench ROWS="'dbscan/*' --skip check" races some rows; ROWS=--help lists the options.
bench: build $(VENV)/.peers
	PYTHONPATH=benches $(BIN)/python -m race $(ROWS)

sweep: build $(VENV)/.peers
	PYTHONPATH=benches $(BIN)/python -m sweep $(ROWS)

# This leaves the module with its measuring mode, until the next target builds it again.
scaling: $(VENV)/.build $(VENV)/.peers
	$(BIN)/maturin develop --release --quiet --features python,measure
	PYTHONPATH=benches $(BIN)/python -m scaling $(ROWS)

endurance: build
	PYTHONPATH=benches $(BIN)/python benches/endurance.py

clean:
	rm -rf $(VENV) target python/fast_cluster/*.so

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"

# One stamp for each dependency group of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@
