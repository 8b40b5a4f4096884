#!/usr/bin/env bash
# On a GPU host with Python: the CUDA tests, the thesis's updates, and its projected hours.
# A Python that already has PyTorch for CUDA and pytest is used as it is, with no network.
set -euo pipefail
cd "$(dirname "$0")/.."

python=python3
if ! $python -c 'import pytest, rich, safetensors, torch; assert torch.cuda.is_available()' 2>/dev/null; then
  python3 -m venv .venv-gpu
  .venv-gpu/bin/pip install --quiet -e '.[atari,d3rlpy]' 'ale-py==0.11.0' pytest
  python=.venv-gpu/bin/python
fi
export PYTHONPATH=src
$python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no GPU.")'

$python -m pytest -q --noconftest tests/test_agent_contract.py -k cuda
$python benchmarks/updates.py thesis "$@"
if $python -c 'import ale_py, snakemake' 2>/dev/null; then
  for study in studies/thesis-{mujoco,atari}.yaml; do
    $python -m stitchrl plan "$study" | tail -n 3
  done
fi
