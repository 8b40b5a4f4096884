"""A study folder with the repository's real workflow, for tests through Snakemake and DVC."""

import json
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = [
    "Snakefile",
    "workflow",
    "profiles",
    "envs",
    "dvc.yaml",
    "params.yaml",
    ".dvcignore",
    ".gitignore",
]
SNAKEMAKE = ["snakemake", "--cores", "2"]


class Project:
    def __init__(self, folder, study=None):
        self.folder = folder
        if study is not None:
            folder.mkdir(exist_ok=True)
            for name in FILES:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, folder / name)
            self.write(study)

    def write(self, study, name="config.yaml"):
        (self.folder / name).write_text(study if isinstance(study, str) else json.dumps(study))

    def run(self, *words, status=0):
        done = subprocess.run(
            words, cwd=self.folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def snakemake(self, *words, status=0):
        return self.run(*SNAKEMAKE, *words, status=status)

    def planned_rules(self, *words):
        return set(re.findall(r"^(?:local)?rule (\w+):", self.snakemake("-n", *words), re.M))

    def trained(self):
        """Each stored phase, with what would change if it were trained again."""
        paths = self.folder.glob("results/runs/*/phase.json")
        return {path.parent.name: path.stat().st_mtime_ns for path in paths}

    def record(self, phase):
        return json.loads((self.folder / "results/runs" / phase / "phase.json").read_text())

    def output(self, name, study="tiny"):
        return (self.folder / "results" / study / name).read_text()
