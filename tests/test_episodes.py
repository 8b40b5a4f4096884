"""Episode ends, values and actions. Every reader must give the same answers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from logs import counts, pairs, rows, save, warned
from packs import advance, make_learner

import stitchrl
from stitchrl import load_dataset


@pytest.fixture(params=["npz", "hdf5", "csv", "parquet"])
def suffix(request):
    return request.param


def test_a_timeout_ends_the_episode_and_has_no_successor(cli, suffix):
    path = save(rows(5, timeouts=[2], terminals=[4]), suffix)
    assert counts(cli.json("inspect", path)) == (2, 4, 2.5)
    assert pairs(load_dataset(path)) == [(0, 1), (1, 2), (3, 4), (4, None)]


@pytest.mark.parametrize(("flag", "value"), [("timeouts", 10), ("terminals", 1 / (1 - 0.45))])
def test_values_bootstrap_through_timeouts_but_not_terminals(flag, value):
    still = np.zeros((100, 1))
    arrays = rows(100, observations=still, next_observations=still, **{flag: range(1, 100, 2)})
    settings = {"discount": 0.9, "tau": 0.5, "critic_lr": 0.01, "hidden": (8,), "batch_size": 512}
    learner = advance(make_learner("td3bc", load_dataset(arrays), [0], **settings), 400)
    assert learner.read_metrics()["q"][1].mean() == pytest.approx(value, rel=0.07)


def test_stored_successors_keep_the_last_transitions(cli, suffix):
    successors = [[1.0], [2], [20], [4], [40]]
    path = save(rows(5, timeouts=[2], terminals=[4], next_observations=successors), suffix)
    assert counts(cli.json("inspect", path)) == (2, 5, 2.5)
    assert pairs(load_dataset(path)) == [(0, 1), (1, 2), (2, 20), (3, 4), (4, 40)]


def test_an_unfinished_episode_is_left_out_of_the_returns(cli, suffix):
    summary = cli.json("inspect", save(rows(5, rewards=[1, 2, 3, 4, 5], terminals=[2]), suffix))
    assert counts(summary) == (2, 4, 6)
    assert summary["unfinished_episodes"] == 1
    assert warned(summary, "finished episodes only")


def test_a_log_without_boundaries_needs_a_step_limit(cli, suffix):
    path = save(rows(6), suffix)
    assert counts(cli.json("inspect", path, "--set", "max_episode_steps=3")) == (2, 4, 3)
    summary = cli.json("inspect", path)
    assert counts(summary) == (1, 5, None)
    assert warned(summary, "'max_episode_steps'")


def test_an_unmarked_reset_uses_the_stored_successor(cli, suffix):
    successors = [[1.0], [2], [20], [4], [5]]
    path = save(rows(5, terminals=[4], next_observations=successors), suffix)
    [warning] = [w for w in cli.json("inspect", path)["warnings"] if "Unmarked resets" in w]
    assert "Count: 1;" in warning
    assert "row 2" in warning
    assert pairs(load_dataset(path))[2] == (2, 20)
    assert load_dataset(path).ages().tolist() == [0, 1, 2, 0, 1]


def test_an_episode_past_the_stated_limit_is_split(cli, suffix):
    path = save(rows(200, timeouts=[199]), suffix)
    summary = cli.json("inspect", path, "--set", "max_episode_steps=100")
    assert counts(summary) == (2, 198, 100)
    assert warned(summary, "Count: 1;")
    assert warned(summary, "row 99")


def test_goal_flags_need_not_split_episodes(cli, suffix):
    path = save(rows(6, rewards=[0, 0, 1, 1, 1, 0], terminals=[2, 3, 4], timeouts=[5]), suffix)
    assert cli.json("inspect", path)["episodes"] == 4
    dataset = load_dataset(path, episodes_end_at="timeouts")
    assert dataset.returns().tolist() == [3]
    assert dataset.terminals.tolist() == [0, 0, 1, 1, 1, 0]


def test_a_time_limit_logged_as_a_terminal_is_pointed_out(cli, suffix):
    path = save(rows(6, terminals=[2, 5]), suffix)
    assert warned(cli.json("inspect", path), "looks like a time limit")
    mended = cli.json("inspect", path, "--set", "terminals_are_timeouts=true")
    assert (mended["terminals"], *counts(mended)) == (0, 2, 4, 3)


def test_rewards_on_arrival_are_moved_only_when_declared(suffix):
    path = save(rows(6, rewards=[0, 5, 7, 0, 1, 2], terminals=[2], timeouts=[5]), suffix)
    assert load_dataset(path).rewards.tolist() == [0, 5, 7, 0, 1, 2]
    moved = load_dataset(path, reward_timing="on_arrival")
    assert pairs(moved) == [(0, 1), (1, 2), (3, 4), (4, 5)]
    assert moved.rewards.tolist() == [5, 7, 1, 2]
    assert moved.terminals.tolist() == [0, 1, 0, 0]
    assert moved.returns().tolist() == [12, 3]


def test_with_rewards_on_arrival_the_first_reward_and_last_action_may_be_empty(suffix):
    arrays = rows(3, rewards=[np.nan, 5, 7], actions=[[0.1], [0.2], [np.nan]], terminals=[2])
    assert load_dataset(save(arrays, suffix), reward_timing="on_arrival").returns().tolist() == [12]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_episodes_given_by_id(cli, suffix):
    arrays = rows(
        4, rewards=[1, 10, 2, 20], terminals=[2, 3], episode=list("abab"), step=[0, 0, 1, 1]
    )
    assert counts(cli.json("inspect", save(arrays, suffix))) == (2, 4, 16.5)
    backwards = load_dataset(save({name: each[::-1] for name, each in arrays.items()}, suffix))
    assert pairs(backwards) == [(1, 3), (3, None), (0, 2), (2, None)]


def test_ids_end_episodes_in_every_format(cli, suffix):
    path = save(rows(5, episode=[4, 4, 2, 2, 2], terminals=[4]), suffix)
    assert counts(cli.json("inspect", path)) == (2, 4, 2.5)


@given(
    st.lists(st.sampled_from(["on", "on", "terminal", "timeout", "both"]), min_size=1, max_size=30)
)
def test_no_transition_crosses_an_episode_end(marks):
    terminals = [row for row, mark in enumerate(marks) if mark in ("terminal", "both")]
    timeouts = [row for row, mark in enumerate(marks) if mark in ("timeout", "both")]
    dataset = load_dataset(rows(len(marks), terminals=terminals, timeouts=timeouts))
    assert pairs(dataset) == [
        (row, None if row in terminals else row + 1)
        for row, mark in enumerate(marks)
        if row in terminals or (mark == "on" and row + 1 < len(marks))
    ]
    assert dataset.returns().sum() == max([-1, *terminals, *timeouts]) + 1


@pytest.mark.parametrize("suffix", ["npz", "hdf5"])
def test_shape_type_and_memory_order_do_not_matter(suffix):
    random = np.random.default_rng(0)
    arrays = rows(40, terminals=[9, 39], actions=random.integers(3, size=40))
    arrays["observations"] = random.normal(size=(40, 5, 5)).astype(np.float32)
    variants = [
        {name: each[:, None] if each.ndim == 1 else each for name, each in arrays.items()},
        arrays | {name: arrays[name].astype(">f8") for name in ("observations", "terminals")},
        {name: np.asfortranarray(each) for name, each in arrays.items()},
    ]
    clean = load_dataset(save(arrays, suffix))
    assert not clean.observation_space.pixels
    np.testing.assert_array_equal(clean.observations, arrays["observations"])
    expected = advance(make_learner("bc", clean, [0], batch_size=4), 3).read_metrics()
    for variant in variants:
        dataset = load_dataset(save(variant, suffix))
        assert dataset.content_hash == clean.content_hash
        learner = advance(make_learner("bc", dataset, [0], batch_size=4), 3)
        np.testing.assert_equal(learner.read_metrics(), expected)
    assert learner.replay.sample(torch.arange(4)[None]).rewards.shape == (1, 4)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("field", ["rewards", "observations", "actions", "next_observations"])
def test_a_missing_number_is_refused_by_column_and_row(cli, suffix, field, value):
    arrays = rows(5, next_observations=np.zeros((5, 1)))
    arrays[field][2] = value
    message = cli.refuses("inspect", save(arrays, suffix))
    assert message.startswith(f"error: log.{suffix}: ")
    assert f"'{field[:3]}" in message
    assert "row 2" in message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rewards": np.ones(4)}, "'rewards' has 4 rows, but 'actions' has 5"),
        ({"rewards": np.ones((5, 2))}, "one number for each step"),
        ({"observations": np.ones((6, 1))}, "'observations' has 6 rows"),
        ({"next_observations": np.ones((5, 2))}, "rows of shape (2,)"),
        ({"truncations": [0, 0, 2, 0, 0]}, "row 2: 2 is not a flag"),
        ({"rewards": list("abcde")}, "holds text"),
        ({"actions": 1.0}, "a single value"),
        ({"observations": np.array([{}] * 5)}, "pickled objects, which are never loaded"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(cli, fields, message):
    assert message in cli.refuses("inspect", save(rows(5, **fields), "npz"))


@pytest.mark.parametrize("suffix", ["npz", "hdf5"])
def test_dict_observations_have_one_order_everywhere(cli, suffix):
    random = np.random.default_rng(0)
    position, goal = random.random((500, 3)), random.random((500, 2))
    arrays = rows(500, actions=100 * goal, timeouts=range(9, 500, 10))
    del arrays["observations"]
    arrays |= {"observations/pos": position, "observations/goal": goal}
    path = save(arrays | {"observations/mission": np.array([b"go"] * 500)}, suffix)
    assert "Leave it out with 'exclude: [mission]'" in cli.refuses("inspect", path)

    assert "'exclude' names 'misson'" in cli.refuses("inspect", path, "--set", "exclude=[misson]")
    dataset = load_dataset(path, exclude=["mission"])
    assert dataset.observation_space.keys == ("goal", "pos")
    np.testing.assert_allclose(dataset.observations, np.hstack([goal, position]), rtol=1e-6)

    settings = {"exclude": ["mission"], "hidden": [32], "lr": 0.01, "episodes": 1}
    trained = stitchrl.train(path, "bc", steps=200, env="toy_envs:Reach-v0", **settings)
    assert cli.json("evaluate", trained.policies[0], "--env", "toy_envs:Reach-v0")["value"] > -1
    policy = stitchrl.load_policy(trained.policies[0])
    np.testing.assert_allclose(policy({"pos": position[0], "goal": goal[0]}), 100 * goal[0], atol=6)
    assert policy({"pos": position[:7], "goal": goal[:7]}).shape == (7, 2)


def test_whole_amounts_are_not_taken_for_choices(cli, suffix):
    path = save(rows(4, actions=[20.0, 30.0, 40.0, 50.0]), suffix)
    summary = cli.json("inspect", path)
    assert (summary["action_kind"], summary["action_size"]) == ("continuous", 1)
    assert warned(summary, "declare 'actions: {choices: N}'") == (suffix == "csv")


def test_ids_are_taken_for_choices_unless_declared_otherwise(cli, suffix):
    path = save(rows(4, actions=[0, 1, 2, 1]), suffix)
    summary = cli.json("inspect", path)
    assert (summary["action_kind"], summary["action_size"]) == ("discrete", 3)
    assert warned(summary, "declare 'actions: {kind: continuous}'")
    assert load_dataset(path, actions={"kind": "continuous"}).action_space.high == (2,)
    assert load_dataset(path, env="Pendulum-v1").action_space.low == (-2,)


def test_actions_absent_from_the_data_keep_their_ids(cli, suffix):
    dataset = load_dataset(save(rows(3, actions=[0, 2, 3]), suffix), actions={"choices": 5})
    assert dataset.actions.tolist() == [0, 2, 3]
    assert "never occur in the data: 1, 4." in dataset.notes[0]
    assert make_learner("bc", dataset, [0]).agent.policy(torch.zeros(1, 1, 1)).shape == (1, 1, 5)
    for wrong in (5, -1, 0.5):
        path = save(rows(3, actions=[0, wrong, 3]), suffix)
        assert "is not an action id from 0 to 4" in cli.refuses(
            "inspect", path, "--set", "actions.choices=5"
        )


def test_an_action_past_its_bounds_is_refused_or_clipped(cli, suffix):
    words = [
        "inspect",
        save(rows(3, actions=[70.0, 70, 130]), suffix),
        "--set",
        "actions={low: 0, high: 100}",
    ]
    message = cli.refuses(*words)
    assert "row 2" in message
    assert "130 lies outside the bounds [0, 100]" in message
    assert warned(cli.json(*words, "--set", "clip_actions=true"), "clipped to the bounds: 1.")


@pytest.mark.parametrize("agent", ["random", "bc", "sac", "cql", "td3bc"])
def test_every_agent_acts_in_the_users_units(agent):
    """One action is always 70, one lies on its bounds, and one observation never varies."""
    random = np.random.default_rng(0)
    observations = np.stack([random.normal(size=200), np.full(200, 5.0)], axis=1)
    actions = np.stack(
        [np.full(200, 70.0), random.choice([-300.0, -200], 200), np.full(200, 3.0)], 1
    )
    low, high = [0, -300, 3], [100, -200, 3]
    arrays = rows(200, observations=observations, actions=actions, rewards=np.zeros(200))
    dataset = load_dataset(arrays, actions={"low": low, "high": high})
    rate = {"lr": 0.01} if agent == "bc" else {}
    trained = stitchrl.train(dataset, agent, steps=100, hidden=[8], batch_size=16, **rate)
    assert not trained.failures
    taken = stitchrl.load_policy(trained.policies[0])(observations)
    assert ((low <= taken) & (taken <= high)).all()
    if agent == "bc":
        assert taken[:, 0].mean() == pytest.approx(70, abs=1)


def test_a_method_that_does_not_fit_the_actions_is_refused_when_the_study_is_read(cli, tmp_path):
    save(rows(4, actions=[0, 1, 2, 1]), "npz")
    (tmp_path / "s.yaml").write_text(
        "name: s\ntasks: {t: {data: log.npz}}\nmethods: {M: {agent: td3bc}}"
    )
    assert (
        "discrete actions, which the agent 'td3bc' does not take. "
        "Agents that fit: random, bc, dqn, cql, bcq." in cli.refuses("plan", "s.yaml")
    )


def test_data_loads_without_its_environment_but_a_study_that_needs_it_is_refused(cli, tmp_path):
    path = save(rows(4), "npz")
    assert cli.json("inspect", path)["steps"] == 4
    for env, message in [
        ("Hopper-v2", "cannot be built"),
        ("Pendulum-v1", "of shape (3,), not (1,)"),
    ]:
        study = (
            f"name: s\ntasks: {{t: {{data: log.npz, env: {env}}}}}\nmethods: {{M: {{agent: bc}}}}"
        )
        (tmp_path / "s.yaml").write_text(study)
        assert message in cli.refuses("plan", "s.yaml")
