# The front door. Every target is a thin call of the `patchface` command.

PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PATCHFACE := $(BIN)/patchface
ARCHITECTURES := $(basename $(notdir $(wildcard prototxt_templates/*.j2)))
PARTS := engines eval faces files gen nets prototxt_templates pylayers

# Paths reach the shell through the environment, where spaces and quotes stay text.
MODEL ?= $(shell ls -td runs/*/model 2>/dev/null | head -n 1)
export DATA LFW YTF MODEL TEACHER RECIPE ENGINE CAFFE GPU
option = $(if $($(2)),$(1) "$(call path,$(2))")
path = $(if $(filter ~/%,$(firstword $($(1)))),$$HOME/$${$(1)\#??},$$$(1))
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

# PyTorch is installed only if it is asked for, or if stock Caffe cannot be.
NEEDS_TORCH := $(filter torch,$(ENGINE))$(if $(CAFFE),,$(subst Linux x86_64,,$(shell uname -sm)))
TRAINING := .venv/.base $(if $(NEEDS_TORCH),.venv/.torch)
NEEDS_GPU := $(GPU)$(findstring --gpu,$(ARGS))$(filter gpu-check,$(MAKECMDGOALS))
INSTALL_FOR_CARDS := $(BIN)/python -m patchface.engines.torch.install
# A change of build that was cut short leaves none.
NO_TORCH := $(if $(wildcard .venv/lib/*/site-packages/torch-*.dist-info),,no-torch)

# An environment holds its own path, so one that was moved or copied with the project is made again.
HERE := $(shell cd .venv 2>/dev/null && pwd -P | cksum)
MOVED := $(if $(subst x$(HERE),,x$(or $(shell cat .venv/.base 2>/dev/null),$(HERE))),moved)

.PHONY: moved no-torch torch-for-cards
.PHONY: help $(ARCHITECTURES) cascade reproduce prepare caffe eval-lfw eval-ytf
.PHONY: solvers schema sface-calibration bench results poor-photos search-accuracy
.PHONY: gpu-check test lint

help:
	@echo "make ARCH        prepare, train, calibrate and report; a small sample without DATA"
	@echo "                 ARCH: $(ARCHITECTURES)"
	@echo "make cascade     the same for the cascade paper's three stages"
	@echo "make reproduce   every experiment of both papers, in one report; ARGS=--plan first"
	@echo "make eval-lfw    score MODEL, or else the latest model, on LFW"
	@echo "make eval-ytf    the same on YouTube Faces"
	@echo "make prepare     align DATA, or else the sample, into data/train, which solvers/ reads"
	@echo "make caffe       install stock Caffe, and link it as $(BIN)/caffe"
	@echo "make solvers     write solvers/ again from the templates"
	@echo "make bench       time everything beside its peers, into docs/performance.md"
	@echo "make results     write docs/results.md again from benchmarks/results/"
	@echo "make poor-photos measure MODEL's verdicts on poor versions of LFW's photos"
	@echo "make search-accuracy    measure MODEL's identify, cluster and audit on LFW"
	@echo "make sface-calibration  fit the calibration that ships for sface, on DATA"
	@echo "make gpu-check   test and time the PyTorch engine on a GPU"
	@echo "make test        run the tests"
	@echo "make lint        run ruff and mypy, and check the rules for imports"
	@echo "make schema      compile nets/caffe.proto after a change"
	@echo
	@echo "DATA=DIR         a folder per person, a list, RecordIO, or an aligned set"
	@echo "LFW=DIR          LFW's photos; without it they are downloaded"
	@echo "YTF=DIR          YouTube Faces' frames, with splits.txt beside them"
	@echo "MODEL=DIR        a model folder, or sface"
	@echo "RECIPE=modern    CosFace, BatchNorm, augmentation and a short schedule"
	@echo "TEACHER=DIR      learn this model's embeddings; sface needs no set-up"
	@echo "ENGINE=NAME      caffe or torch to train; openvino, caffe or torch to embed"
	@echo "CAFFE=PATH       a Caffe of your own"
	@echo "GPU=IDS          train on these cards, such as 0"
	@echo "ARGS='...'       further options of the command; see $(PATCHFACE) --help"

$(ARCHITECTURES) cascade: $(TRAINING)
	@$(PATCHFACE) run $@ $(call option,--data,DATA) $(call option,--engine,ENGINE) \
		$(call option,--gpu,GPU) $(call option,--recipe,RECIPE) $(call option,--teacher,TEACHER) $(ARGS)

reproduce: $(TRAINING)
	@$(PATCHFACE) reproduce $(call option,--data,DATA) $(call option,--lfw,LFW) \
		$(call option,--ytf,YTF) $(call option,--engine,ENGINE) $(call option,--gpu,GPU) $(ARGS)

prepare: .venv/.base
	@$(PATCHFACE) prepare $(or $(call option,,DATA),sample) --out data/train $(ARGS)

caffe: .venv/.base
	@caffe=$$($(PATCHFACE) install-caffe) && ln -sf "$$caffe" $(BIN)/caffe && echo "$$caffe"

eval-lfw: PHOTOS = $(call option,--images,LFW)
eval-ytf: PHOTOS = $(or $(call option,--frames,YTF),$(error Name the frames with YTF=DIR))
eval-lfw eval-ytf: .venv/.base $(if $(filter torch,$(ENGINE)),.venv/.torch)
	$(if $(MODEL),,$(error There is no model yet. Run `make joint-res`, or name one with MODEL=DIR))
	@$(PATCHFACE) eval $(@:eval-%=%) $(call option,,MODEL) $(PHOTOS) \
		$(call option,--engine,ENGINE) $(call option,--gpu,GPU) $(ARGS)

solvers: .venv/.base
	@for name in $(ARCHITECTURES); do $(PATCHFACE) gen $$name --out solvers/$$name --relative || exit; done

schema: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc -I nets --descriptor_set_out=nets/caffe.binpb caffe.proto

bench: .venv/.dev
	@$(BIN)/python -m benchmarks $(call option,--lfw,LFW) $(ARGS)

results: .venv/.dev
	@$(BIN)/python -m benchmarks.summary

poor-photos: .venv/.dev
	@$(BIN)/python -m benchmarks.poor_photos $(or $(call option,,MODEL),sface) $(call option,--lfw,LFW) $(ARGS)

search-accuracy: .venv/.dev
	@$(BIN)/python -m benchmarks.search_accuracy $(or $(call option,,MODEL),sface) $(call option,--lfw,LFW) $(ARGS)

sface-calibration: .venv/.dev
	@$(BIN)/python -m benchmarks.sface $(or $(call option,--data,DATA),$(error Name the people with DATA=DIR))

gpu-check: export PATCHFACE_FAST_GPU = 1
gpu-check: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 tests/engines -k gpu
	@$(BIN)/python -m benchmarks gpu $(call option,--data,DATA) $(ARGS)

# Tests start many processes, each of which would compile the source if Python keeps no bytecode.
test: .venv/.dev
	@$(BIN)/python -m compileall -q $(PARTS) patchface
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# These tools cannot read the package-dir table, so they see the package as a wheel lays it out.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf build/typed && mkdir -p build/typed/patchface
	@ln -s ../../benchmarks build/typed/
	@for part in $(PARTS) patchface/*; do ln -s ../../../$$part build/typed/patchface/; done
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p patchface -p benchmarks
	cd build/typed && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache --no-logo

.venv/.base: pyproject.toml constraints.txt .python-version $(MOVED)
	@echo "Installing patchface and its libraries into .venv"
	$(if $(MOVED),@rm -rf .venv)
	@$(PYTHON) -c '' || { echo "Install that Python, or name one with PYTHON=PATH."; exit 1; }
	@test -x $(BIN)/pip && test "$$($(BIN)/python -V)" = "$$($(PYTHON) -V)" || $(PYTHON) -m venv --clear .venv
	@$(INSTALL) --editable .
	@cd .venv && pwd -P | cksum > .base

.venv/.torch: .venv/.base engines/torch/builds.py $(NO_TORCH) | $(if $(NEEDS_GPU),torch-for-cards)
	@echo "Installing PyTorch into .venv"
	@release=$$($(INSTALL_FOR_CARDS)) && $(INSTALL) --editable '.[torch]' "torch==$$release"
	@touch $@

# No file changes with the card or the driver, so every run on a GPU looks at them.
torch-for-cards: .venv/.base
	@$(INSTALL_FOR_CARDS) --gpu > /dev/null

.venv/.dev: .venv/.torch
	@echo "Installing the test and lint tools into .venv"
	@$(INSTALL) --editable '.[dev]'
	@touch $@
