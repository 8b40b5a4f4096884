"""The manual's examples work, and its reference pages name every setting."""

import re
from pathlib import Path

import pytest
from project import ROOT

from stitchrl.agents import AGENTS, OWN_AGENTS
from stitchrl.agents.settings.online import ConservativeOnline, Exploration
from stitchrl.augment.settings import Augment
from stitchrl.demonstrations.schema import Bandit, Demonstrations, Problem
from stitchrl.evaluate.settings import Estimation, Evaluation
from stitchrl.ssl.settings import SelfSupervision
from stitchrl.study.layout import DeclaredFigure, DeclaredTable
from stitchrl.study.schema import Published, PublishedOnly, StudyFile, TaskEntry
from stitchrl.validation import names_of

PAGES = ("agents", "online", "lecture", "add-ons", "studies", "tables", "data", "estimates")
BLOCKS = [
    ConservativeOnline,
    Exploration,
    Augment,
    SelfSupervision,
    StudyFile,
    TaskEntry,
    Evaluation,
    Estimation,
]
BLOCKS += [Published, PublishedOnly, DeclaredTable, DeclaredFigure, Demonstrations, Problem, Bandit]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


@pytest.mark.parametrize(
    ("page", "runs"), [("README.md", 9), ("docs/studies.md", 30), ("docs/add-ons.md", 6)]
)
def test_example_studies(cli, page, runs):
    Path("s.yaml").write_text(example(page, "yaml"))
    assert len(cli.json("plan", "s.yaml")["runs"]) == runs


def test_the_python_example():
    names = {}
    exec(example("docs/commands.md", "python"), names)
    observation = names["levels"][0]
    assert names["policy"](observation) == pytest.approx([observation[0] - 950], abs=1)


@pytest.mark.parametrize("section", [*OWN_AGENTS.values(), AGENTS["d3rlpy.BEAR"], *BLOCKS])
def test_every_setting_is_documented(section):
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in PAGES)
    assert [name for name in names_of(section) if not re.search(rf"[`.]{name}[`:.]", text)] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.M)
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in anchors
