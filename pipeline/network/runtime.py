"""The library versions and the CPU's precision, determined without importing Keras."""

import functools
import re
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path

from pydantic import BaseModel

from pipeline.config.schema import Backend

CPU_INFO_PATH = Path("/proc/cpuinfo")


class Runtime(BaseModel, frozen=True):
    """The software and hardware that a worker uses. The field names are stored in manifests."""

    backend: Backend
    device: str  # cpu, gpu, mps or tpu
    precision: str  # never `auto`
    versions: str
    code: str  # the digest of the worker's source code


def get_library_versions(backend: str) -> str:
    """Return the installed versions of Keras, `backend` and NumPy as one string."""
    return ", ".join(f"{name} {_get_version(name)}" for name in ("keras", backend, "numpy"))


@functools.cache
def get_cpu_precision(backend: str) -> str:
    """Return the faster precision: bfloat16 on x86 CPUs with native support, except under JAX."""
    from numpy._core._multiarray_umath import __cpu_features__

    has_bfloat16 = __cpu_features__.get("AVX512BF16")  # NumPy reports it from version 2.4 on.
    if not has_bfloat16 and CPU_INFO_PATH.exists():
        has_bfloat16 = bool(re.search(r"\b(avx512|amx)_bf16\b", CPU_INFO_PATH.read_text()))
    return "bfloat16" if has_bfloat16 and backend != "jax" else "float32"


def _get_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # Its distribution has another name, such as tensorflow-cpu.
        return " ".join(map(version, packages_distributions().get(package, [])))
