"""The hardware that a benchmark ran on."""

import os
import platform
import re
from pathlib import Path


def cpu_name():
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    text = info.read_text()
    name = re.search(r"model name\s*: (.*)", text)
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else platform.machine()
    return f"{name[1] if name else platform.machine()} ({vectors}, {os.cpu_count()} cores)"
