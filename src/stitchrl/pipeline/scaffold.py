"""`stitchrl init`: a folder in which `snakemake` and `dvc repro` work."""

import math
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import jinja2

from stitchrl import SNAKEFILE
from stitchrl.data import catalog
from stitchrl.data.dataset import Dataset
from stitchrl.data.summary import describe, summarise
from stitchrl.errors import InputError
from stitchrl.files import write_bytes
from stitchrl.pipeline.status import open_task
from stitchrl.progress import say
from stitchrl.study.schema import RESERVED_NAMES

COPIED = [
    "dvc.yaml",
    "params.yaml",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "profiles/*/config.yaml",
    "workflow/*.vega.json",
]
OWN_SNAKEFILE = """\
# The rules come with the package, and are upgraded with it.
import stitchrl


include: stitchrl.SNAKEFILE


rule study:
    default_target: True
    localrule: True
    input:
        rules.all.input,
"""
WRITTEN = {
    "Snakefile": OWN_SNAKEFILE,
    ".gitignore": "/.snakemake/\n/results\n__pycache__/\n",
}


def _fitting(dataset: Dataset) -> dict[str, Any]:
    """Sizes that suit the data, and cost minutes on a CPU unless it is large or holds images."""
    space, rows = dataset.observation_space, len(dataset)
    large = space.pixels or space.input_shape[0] > 32 or rows > 300_000
    magnitude = math.sqrt((dataset.rewards.astype(float) ** 2).mean())
    return {
        "pixels": space.pixels,
        "discrete": dataset.action_space.kind == "discrete",
        "large": large,
        "steps": 100_000 if large else 10_000 if rows <= 100_000 else 30_000,
        # The penalties' default weights are for rewards of about 1 to 10.
        "reward_scale": float(f"{3 / magnitude:.1g}")
        if magnitude and not 0.1 < magnitude < 30
        else None,
    }


def _location(data: str, folder: Path) -> str:
    """As seen from the study's folder."""
    path = Path(data).expanduser()
    if catalog.look_up(data) or not path.exists():
        return data
    near = path.absolute().is_relative_to(folder.absolute().parent)
    return os.path.relpath(path.resolve(), folder.resolve()) if near else str(path.absolute())


def _study(folder: Path, data: str | None, env: str | None, options: dict[str, Any]) -> str:
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name).strip(".-")[:100]
    values: dict[str, Any] = {
        "name": name if name.lower() not in ("", *RESERVED_NAMES) else "study"
    }
    if data:
        task, dataset = open_task(data, env, options)
        summary = summarise(dataset, task.env if env else None)
        for warning in summary["warnings"]:
            say(f"{data}: {warning}")
        own = {"data": _location(data, folder)} | ({"env": env} if env else {}) | options
        label = data if catalog.look_up(data) else "log"
        values |= _fitting(dataset) | {"label": label, "task": own, "simulated": bool(task.env)}
        values["facts"] = describe(summary | {"env": None, "physics": None})  # of the data alone
    elif env or options:
        raise InputError("--env and --set describe the data. Give --data too.")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stitchrl.study", "."),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return templates.get_template("starter.yaml.jinja").render(values)


def _start_git(folder: Path) -> None:
    """DVC keeps its versions in Git."""
    if not shutil.which("git"):
        say("note: Git is not installed. 'dvc repro' needs it, and then 'git init'.")
    elif subprocess.run(["git", "rev-parse"], cwd=folder, capture_output=True).returncode:
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)


def init(folder: Path, data: str | None, env: str | None, options: dict[str, Any]) -> Path:
    template = Path(SNAKEFILE).parent
    files = {name: text.encode() for name, text in WRITTEN.items()}
    for path in (path for pattern in COPIED for path in template.glob(pattern)):
        files[str(path.relative_to(template))] = path.read_bytes()
    files["config.yaml"] = _study(folder, data, env, options).encode()
    if (ignored := folder / ".gitignore").exists():  # a repository's own, which gains our lines
        own = ignored.read_bytes().splitlines()
        added = [line for line in files[".gitignore"].splitlines() if line not in own]
        files[".gitignore"] = b"\n".join([*own, *added, b""])
    for name, content in files.items():
        if (path := folder / name) != ignored and path.exists() and path.read_bytes() != content:
            raise InputError(f"{path}: it exists, and would be overwritten. Give another folder.")
    for name, content in files.items():
        write_bytes(folder / name, content)
    _start_git(folder)
    return folder / "config.yaml"
