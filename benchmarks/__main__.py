"""Every figure of docs/performance.md: `python benchmarks`. It takes about an hour on two cores."""

import subprocess
import sys
from pathlib import Path

for name in ("updates", "evaluation", "loading", "study"):
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
