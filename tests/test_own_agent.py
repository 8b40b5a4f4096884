"""A user's own agent, from the manual's example."""

import json
from pathlib import Path

import pandas as pd
import pytest
from project import Project
from test_docs import example

import stitchrl
from studies import STUDY, plan_of

AGENT = example("docs/own-code.md", "python")


def test_an_agent_and_an_environment_of_ones_own_run_in_a_study(tmp_path):
    methods = {"Mine": {"agent": "my_agent:RobustBC", "threshold": [0.1, 1]}}
    project = Project(tmp_path / "own", STUDY | {"methods": methods})
    project.write(AGENT, "my_agent.py")
    project.snakemake("results/s/scores.csv")
    scores = pd.read_csv(project.folder / "results/s/scores.csv").query("step == 10")
    assert scores["return"].nunique() == 4
    assert [project.record(phase)["pack_size"] for phase in project.trained()] == [4] * 4

    def done():
        return json.loads(project.run("stitchrl", "plan", "--json"))["runs"][0]["done"]

    project.write(f"# a comment\n{AGENT}", "my_agent.py")
    assert done()
    project.write(AGENT.replace(".mean(", ".sum("), "my_agent.py")
    assert not done()
    policy = stitchrl.load_policy(next(project.folder.glob("results/runs/*/snapshots/*")))
    assert policy([0.5] * 5).shape == (2,)


def test_a_subclass_of_one_of_ours_keeps_its_settings():
    Path("eager.py").write_text("from stitchrl.agents.td3bc import TD3BC\nclass Eager(TD3BC): ...")
    methods = {"A": {"agent": "eager:Eager", "alpha": 7}}
    assert {phase.settings["alpha"] for phase in plan_of(methods=methods).phases.values()} == {7}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nowhere:Agent", "cannot be imported"),
        ("json:Nope", "cannot be imported"),
        ("json:loads", "not a subclass"),
    ],
)
def test_a_wrong_path_is_refused(path, message):
    with pytest.raises(stitchrl.InputError, match=f"methods.A.agent: .*{message}"):
        plan_of(methods={"A": {"agent": path}})
