"""Study files, through `stitchrl plan`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from project import ROOT

from stitchrl.study.expand import read_study
from stitchrl.study.plan import Plan
from stitchrl.validation import to_json, validate

STUDY = """\
name: s
seeds: [1, 2]
tasks:
  hopper-medium-v2: {}
  walker2d-medium-v2:
train: {steps: 1e3, hidden: [64, 64], discount: 0.98}
evaluate: {episodes: 5}
methods:
  BC: {agent: bc}
  CQL: {agent: cql, alpha: 2.5, critic_lr: 3e-4}
  Tuned: {like: CQL, per_task: {hopper-medium-v2: {alpha: 1.0}}}
"""


def write(text=STUDY):
    Path("s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path("s.yaml")


@pytest.fixture
def ids(cli):
    def ids(text=STUDY):
        runs = cli.json("plan", write(text))["runs"]
        return {(run["method"], run["task"][0], run["seed"]): run["id"] for run in runs}

    return ids


def test_plan_lists_every_run(cli):
    runs = cli.json("plan", write())["runs"]
    assert len(runs) == 12
    expected = {"method": "BC", "task": "hopper-medium-v2", "seed": 1, "steps": 1000, "done": False}
    assert expected.items() <= runs[0].items()
    text = cli("plan", "s.yaml").out
    assert "12 runs: 0 done, 0 running, 0 failed, 12 to do\nLeft to do, as measured here" in text


@pytest.mark.parametrize("path", [ROOT / "config.yaml", *ROOT.glob("studies/*.yaml")], ids=str)
def test_the_repositorys_studies_are_valid(path):
    plan = read_study(path)
    assert plan.runs or all(layout.published for layout in plan.layouts)


def test_labels_for_the_same_run_share_its_id(ids):
    found = ids()
    assert found["Tuned", "w", 1] == found["CQL", "w", 1]
    assert len(set(found.values())) == 10


def test_ids_stay_what_stored_runs_are_named(ids):
    """If this fails, every user's finished runs would be trained again."""
    assert [ids()[method, "h", 1] for method in ("BC", "CQL")] == [
        "d5aa6a38908c13c8",
        "de36abc4b94e1975",
    ]
    plan = read_study(write())
    assert plan.scoring_of(plan.runs[0]) == "530a20125be1737d"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("episodes: 5", "episodes: 7"),
        ("name: s", "name: t\ninterval: percentile\npack_size: 1"),
        ("alpha: 2.5, critic_lr: 3e-4", "critic_lr: 0.0003, tau: 0.005, alpha: 2.50"),
        ("alpha: 1.0", "alpha: 1, threads: 2, device: cpu"),
        ("steps: 1e3", "steps: 1_000, snapshot_every: 100"),
        ("hopper-medium-v2: {}", "hopper-medium-v2: {env: Hopper-v4}"),
        ("\n", "\r\n"),
        ("name: s", "\ufeff---\n# A title\n\nname:   's'  "),
    ],
)
def test_what_does_not_decide_weights_is_no_part_of_an_id(ids, old, new):
    assert ids(STUDY.replace(old, new)) == ids()


def test_a_changed_setting_changes_only_its_users(ids):
    before, after = ids(), ids(STUDY.replace("3e-4", "1e-4"))
    assert {key[0] for key in before if before[key] != after[key]} == {"CQL", "Tuned"}
    before, after = ids(), ids(STUDY.replace("discount: 0.98", "discount: 0.9"))
    assert {key[0] for key in before if before[key] == after[key]} == {"BC"}


def test_a_file_is_known_by_its_content(ids):
    arrays = {"observations": np.ones((3, 2)), "actions": np.full((3, 1), 0.5)}
    np.savez("a.npz", **arrays, rewards=np.ones(3))
    Path("b.npz").write_bytes(Path("a.npz").read_bytes())
    np.savez("c.npz", **arrays, rewards=np.zeros(3))
    study = "name: s\nseeds: [1]\ntasks: {t: {data: %s}}\nmethods: {BC: {agent: bc}}"
    assert ids(study % "a.npz") == ids(study % "b.npz") != ids(study % "c.npz")
    assert ids(study % "a.npz") != ids(study % "a.npz, max_episode_steps: 2")


def test_runs_that_differ_in_seed_and_loss_numbers_share_a_pack():
    plan = read_study(write(STUDY + "  Slow: {like: CQL, critic_lr: 1e-4}\n"))
    hopper = [pack for pack in plan.packs.values() if pack.task == "hopper-medium-v2"]
    assert {pack.methods: len(pack.phases) for pack in hopper} == {
        ("BC",): 2,
        ("CQL", "Tuned"): 4,
        ("Slow",): 2,
    }
    assert max(len(p.phases) for p in read_study(write(STUDY + "pack_size: 3")).packs.values()) == 3


def test_runs_with_the_same_first_phase_train_it_once():
    more = "  A: {like: CQL, online: {after: 300}}\n  B: {like: A, online: {warmup: 5}}\n"
    runs = {run.method: run for run in read_study(write(STUDY + more)).runs}
    assert runs["A"].phases[0] == runs["B"].phases[0]
    assert runs["A"].phases[1] != runs["B"].phases[1]


def test_labels_stay_as_typed(ids):
    more = "  0.10: {agent: bc}\n  no: {like: BC}\n  2022-01-01: {like: no}\n"
    assert {key[0] for key in ids(STUDY + more)} >= {"0.10", "no", "2022-01-01"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "sedes:", "line 2: sedes: unknown key 'sedes'. Did you mean 'seeds'?"),
        ("name:", "Name:", "line 1: Name: unknown key 'Name'. Did you mean 'name'?"),
        (
            "alpha: 2.5",
            "alpah: 2.5",
            "line 10: methods.CQL.alpah: unknown key 'alpah'. Did you mean 'alpha'?",
        ),
        (
            "alpha: 1.0",
            "alfa: 1.0",
            "line 11: methods.Tuned.per_task.hopper-medium-v2.alfa: unknown key",
        ),
        (
            "hidden:",
            "hiden:",
            "line 6: train.hiden: unknown key 'hiden' for these agents. Did you mean 'hidden'?",
        ),
        (
            "episodes:",
            "episode:",
            "line 7: evaluate.episode: unknown key 'episode'. Did you mean 'episodes'?",
        ),
        (
            "agent: bc",
            "agnet: bc",
            "line 9: methods.BC.agnet: unknown key 'agnet'. Did you mean 'agent'?",
        ),
        ("agent: bc", "agent: BC", "unknown agent 'BC'. Did you mean 'bc'?"),
        ("agent: bc", "agent: td3+bc", "Did you mean 'td3bc'?"),
        ("agent: bc", "lr: 0.1", "methods.BC: 'agent' is missing"),
        ("agent: bc", "agent: bc, online: true", "unknown key 'online'"),
        ("{agent: bc}", "bc", "methods.BC: should be settings"),
        (
            "like: CQL",
            "like: CQl",
            "line 11: methods.Tuned.like: unknown method 'CQl'. Did you mean 'CQL'?",
        ),
        ("like: CQL", "like: Tuned", "like itself"),
        ("per_task:", "pertask:", "Did you mean 'per_task'?"),
        ("{hopper-medium-v2:", "{hopper:", "unknown task 'hopper'"),
        (
            "walker2d-medium-v2",
            "walker-medium-v2",
            "line 5: tasks.walker-medium-v2: unknown dataset 'walker-medium-v2'. "
            "Did you mean 'walker2d-medium-v2'?",
        ),
        ("v2: {}", "v2: {evn: Hopper-v4}", "Did you mean 'env'?"),
        (
            "v2: {}",
            "v2: {env: Hoper-v4}",
            "unknown environment 'Hoper-v4'. Did you mean 'Hopper-v4'?",
        ),
        ("v2: {}", "v2: {env: CartPole-v1}", "are discrete, 2 choices, not continuous"),
        ("{agent: bc}", "{agent: dqn}", "Agents that fit: random, bc, sac, cql, td3bc, rebrac,"),
        ("v2: {}", "v2: {data: hopper-medium-local}", "give other data a name of its own"),
        ("v2: {}", "v2: {size: 10}", "'size' is for the collected"),
        ("walker2d-medium-v2:", "mine: {data: no.csv}", "no.csv: there is no such file"),
        ("steps: 1e3", "steps: many", "line 6: train.steps: should be a valid integer"),
        ("steps: 1e3", "steps: true", "train.steps: should be a number"),
        ("steps: 1e3", "steps: 0", "train.steps: should be greater than or equal to 1"),
        ("steps: 1e3", "steps: 1,000", "unknown key '000'"),
        ("[64, 64]", "64", "train.hidden: should be a list"),
        ("alpha: 2.5", "alpha: .nan", "methods.CQL.alpha: should be a finite number"),
        ("alpha: 2.5", "precision: fp16", "'fp16' is not a choice"),
        ("alpha: 2.5", "online: {after: 1000}", "'online.after' must be less than 'steps'"),
        ("alpha: 2.5", "online: {warm_up: 1}", "Did you mean 'warmup'?"),
        ("discount: 0.98", "noise: 1", "unknown key 'noise' for these agents"),
        ("walker2d-medium-v2:", "x: {collect: {}, env: Pendulum-v1, size: 9}", "'steps' under"),
        (
            "walker2d-medium-v2:",
            "x: {collect: {}, env: Pendulum-v1, env_options: {g: a}}",
            "first step",
        ),
        ("v2: {}", "v2: {env_options: {max_episode_steps: 0}}", "cannot be built"),
        ("[1, 2]", "[1, 1]", "a seed twice"),
        ("[1, 2]", "[1, x]", "line 2: seeds.1: should be a valid integer"),
        ("name: s", "name: ../s", "'name' becomes a folder"),
        ("name: s", "name: runs", "'name' becomes a folder"),
        ("name: s", "name: s\nbaseline: cql", "Did you mean 'CQL'?"),
        ("  CQL:", "  BC:", 'line 10: not valid YAML: found duplicate key "BC"'),
        ("  BC:", "\tBC:", "line 9: not valid YAML: a tab"),
        ("name: s", "name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (STUDY, "", "'name' is missing"),
        (STUDY, "- a", "should be settings"),
    ],
)
def test_a_fault_is_named_with_its_place(cli, old, new, message):
    assert old in STUDY
    refusal = cli.refuses("plan", write(STUDY.replace(old, new)))
    assert refusal.startswith("error: s.yaml: ")
    assert message in refusal
    assert len(refusal.splitlines()) == 1


def test_a_shared_key_that_none_of_the_agents_has_is_refused(cli):
    study = "name: s\ntasks: [hopper-medium-v2]\ntrain: {lr: 0.1}\nmethods: {M: {agent: sac}}"
    assert "Did you mean 'actor_lr' or 'critic_lr'" in cli.refuses("plan", write(study))


def test_an_environment_beside_the_study_with_infinite_options():
    Path("mine.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'stitchrl.envs.legacy:Hopper')"
    )
    task = "{env: 'mine:Mine-v0', env_options: {healthy_z_range: [0.7, .inf]}}"
    write(f"name: s\ntasks: {{t: {task}}}\nmethods: {{R: {{agent: random}}}}")
    assert "3 to do" in subprocess.check_output(
        ["stitchrl", "plan", "s.yaml", "--no-measure"], text=True
    )
    as_jobs_see_it = validate(Plan, to_json(read_study(Path("s.yaml"))))
    assert as_jobs_see_it.tasks["t"].env.options == {"healthy_z_range": [0.7, np.inf]}


def test_another_encoding_is_named(cli):
    assert "not UTF-8" in cli.refuses("plan", write(STUDY.encode("utf-16")))


def test_planning_does_not_import_torch():
    script = "import sys; from stitchrl.pipeline.status import list_runs, open_plan, Path\n"
    script += f"list_runs(*open_plan(Path('{write()}'), {{}})); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
