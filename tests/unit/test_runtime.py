"""Detecting the CPU's fastest precision."""

from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__

from pipeline.network import runtime


@pytest.mark.parametrize(("has_bfloat16", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_bfloat16_is_detected_without_cpuinfo(monkeypatch, has_bfloat16, expected):
    monkeypatch.setattr(runtime, "CPU_INFO_PATH", Path("missing"))
    monkeypatch.setitem(__cpu_features__, "AVX512BF16", has_bfloat16)
    assert runtime.get_cpu_precision.__wrapped__("tensorflow") == expected
