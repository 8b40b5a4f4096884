"""The manual's examples work, and its reference pages name every setting."""

import re
from pathlib import Path

import pytest
from project import ROOT

from stitchrl.agents import AGENTS
from stitchrl.agents.settings import Online
from stitchrl.study.schema import StudyFile, TaskEntry
from stitchrl.validation import names_of


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


@pytest.mark.parametrize(("page", "runs"), [("README.md", 9), ("docs/studies.md", 30)])
def test_example_studies(cli, page, runs):
    Path("s.yaml").write_text(example(page, "yaml"))
    assert len(cli.json("plan", "s.yaml")["runs"]) == runs


def test_the_python_example():
    names = {}
    exec(example("docs/commands.md", "python"), names)
    observation = names["levels"][0]
    assert names["policy"](observation) == pytest.approx([observation[0] - 950], abs=1)


@pytest.mark.parametrize("section", [*AGENTS.values(), Online, StudyFile, TaskEntry])
def test_every_setting_is_documented(section):
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("agents", "studies", "data"))
    assert [name for name in names_of(section) if not re.search(rf"[`.]{name}[`:.]", text)] == []
