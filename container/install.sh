#!/usr/bin/env bash
# Install the GPU stack and SkillOS into the virtual environment $1, from the checkout that holds this file.
# It needs Python 3.12, cmake, a C++ compiler, and nvcc 13 to compile FlashAttention.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"

python3.12 -m venv "$1"
"$1/bin/pip" install --no-cache-dir --no-deps --requirement "$checkout/container/gpu.lock"
# It has no wheel for this torch. 80 and 90 are the A100 and the H100, and each job takes several GB of memory.
FLASH_ATTN_CUDA_ARCHS="${FLASH_ATTN_CUDA_ARCHS:-80;90}" MAX_JOBS="${MAX_JOBS:-4}" \
    "$1/bin/pip" install --no-cache-dir --no-deps --no-build-isolation flash-attn==2.8.3
"$1/bin/pip" install --no-cache-dir --no-deps "$checkout"
