"""Logs in CSV, as people and spreadsheets save them."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import counts, pairs, warned

import stitchrl
from stitchrl import delimited, load_dataset
from stitchrl.data.dataset import ARRAYS


def clean_frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(12, 12)).round(4)).add_prefix("obs_")
    frame["action_0"] = random.uniform(-1, 1, 12).round(4)
    frame["reward"] = [1234.5, *random.normal(size=11).round(2)]
    frame["episode"] = np.repeat([7, 3, 5], 4)
    frame["terminal"] = np.isin(range(12), [3]).astype(int)
    frame["timeout"] = np.isin(range(12), [7, 11]).astype(int)
    return frame


FRAME = clean_frame()
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
FLAGS = {"terminal": bool, "timeout": bool}


def write(text, name="log.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


SAME = {
    "semicolons with decimal commas": csv(sep=";", decimal=","),
    "semicolons with decimal points": csv(sep=";"),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "pipes": csv(sep="|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": "\ufeff" + csv(quoting=1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "upper case": CLEAN.upper(),
    "spaces in names": csv(FRAME.rename(columns=lambda name: name.replace("_", " ").title())),
    "spaces after commas": CLEAN.replace(",", ", "),
    "TRUE and FALSE": csv(FRAME.astype(FLAGS)).upper(),
    "yes and no": csv(FRAME.astype(FLAGS)).replace("True", "yes").replace("False", "No"),
    "flags as floats": csv(FRAME.astype({"terminal": float, "timeout": float})),
    "scientific": csv(float_format="%.8E"),
    "plus signs": csv(float_format="%+.4f"),
    "minus signs": CLEAN.replace("-", "−"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n" + "," * 16 + "\n,,\n"),
    "title lines": 'Run of 3 May; "pump, left"\nExported by the controller,,,\n\n' + CLEAN,
    "Excel's sep line": "sep=;\r\n" + csv(sep=";", decimal=","),
    "NumPy's header": "# " + CLEAN,
    "an index column": csv(index=True),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "a text column": csv(FRAME.assign(comment='a "b",\nc')),
    "Gymnasium's names": CLEAN.replace("terminal", "terminated").replace("timeout", "truncated"),
    "columns sorted as text": csv(FRAME[sorted(FRAME)]),
    "columns reversed": csv(FRAME.iloc[:, ::-1]),
    "interleaved episodes": csv(FRAME.iloc[np.arange(12).reshape(3, 4).T.ravel()]),
    "text ids": csv(FRAME.assign(episode=np.repeat(["z", "b c", "2027-01-02"], 4))),
    "no ids": csv(FRAME.drop(columns="episode")),
    "no timeouts": csv(FRAME.drop(columns="timeout")),
}


def assert_same_rows(dataset, expected):
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(dataset, name), getattr(expected, name), name)


def test_the_clean_file(cli):
    dataset = load_dataset(write(CLEAN))
    np.testing.assert_array_equal(dataset.observations, FRAME.iloc[:, :12].astype(np.float32))
    assert counts(cli.json("inspect", "log.csv")) == (
        3,
        10,
        pytest.approx(FRAME["reward"].sum() / 3),
    )
    assert "obs_9, obs_10, obs_11)" in cli("inspect", "log.csv").out


@pytest.mark.parametrize("block", [delimited.BLOCK_BYTES, 400])
@pytest.mark.parametrize("variant", SAME)
def test_a_variant_reads_as_the_clean_file(variant, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    assert_same_rows(load_dataset(write(SAME[variant])), load_dataset(write(CLEAN, "clean.csv")))


def test_a_gzipped_table():
    packed = write(gzip.compress(CLEAN.encode()), "log.csv.gz")
    assert_same_rows(load_dataset(packed), load_dataset(write(CLEAN)))


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=9),
    st.sampled_from([(",", "."), (";", ","), ("\t", ",")]),
)
def test_any_number_survives_either_decimal_mark(values, marks):
    frame = pd.DataFrame({"obs": values, "action": 0.5, "reward": values})
    dataset = load_dataset(write(csv(frame, sep=marks[0], decimal=marks[1])))
    assert dataset.rewards.tolist() == values


def with_line(number, text):
    return "\n".join([HEADER, *LINES[: number - 2], text, *LINES[number - 2 :]])


REFUSED = {
    "thousands": (
        CLEAN.replace("1234.5", '"1,234.5"'),
        "column 'reward', line 2 (row 0): '1,234.5' is not a number",
    ),
    "thousands with points": (
        csv(sep=";", decimal=",").replace("1234,5", "1.234"),
        "'1.234' is not a number",
    ),
    "commas that may be either": (
        "obs\taction\treward\n1\t2\t1,234\n",
        "line 2 (row 0): in '1,234', ',' may mark decimals or thousands",
    ),
    "points that may be either": (
        "obs;action;reward\n1;2;1.234\n",
        "'.' may mark decimals or thousands",
    ),
    "bare decimal commas": (
        CLEAN.replace(".", ","),
        "line 2 has 31 cells, but the header on line 1 has 17",
    ),
    "a unit": (
        "Title\n\n" + CLEAN.replace("1234.5", "12 €"),
        "line 4 (row 0): '12 €' is not a number",
    ),
    "a repeated header": (with_line(5, HEADER), "line 5 (row 3): 'obs_0' is not a number"),
    "a total": (CLEAN + "Total,5\n", "line 14 has 2 cells"),
    "an empty cell": (
        CLEAN.replace("1234.5", ""),
        "column 'reward', line 2 (row 0): the number is missing",
    ),
    "an empty flag": (
        CLEAN.replace(",7,0,0", ",7,,0", 1),
        "column 'terminal', line 2 (row 0): an empty cell is not a flag",
    ),
    "an empty id": (CLEAN.replace(",3,0,0", ",,0,0", 1), "line 6 (row 4): the episode is empty"),
    "a fault among interleaved rows": (
        re.sub(r"(?m)^([^,]*),[^,]*(,.*,3,0,1)$", r"\1,NA\2", SAME["interleaved episodes"]),
        "column 'obs_1', line 12 (row 10)",
    ),
    "done": (
        csv(FRAME.drop(columns="timeout")).replace("terminal", "Done"),
        "'Done' may mean a true end or a time limit",
    ),
    "a misspelt flag": (
        CLEAN.replace("terminal", "termnal"),
        "'termnal' looks like the terminal column",
    ),
    "two rewards": (CLEAN.replace("obs_11", "Reward"), "more than one column gives the reward"),
    "one name twice": (
        CLEAN.replace("obs_11", "obs_1"),
        "more than one column gives the observations: 'obs_1'",
    ),
    "next in the middle": (
        CLEAN.replace("obs_11", "obs_next_0"),
        "'obs_next_0' matches obs*, but may not be one of the observations",
    ),
    "too few successors": (
        CLEAN.replace("obs_11", "next_obs_0"),
        "11 observation columns but 1 for the next",
    ),
    "a repeated step": (
        csv(FRAME.assign(step=[0, 1, 1, 2] * 3)),
        "line 4 (row 2): its episode already has a step 1",
    ),
    "no reward": (CLEAN.replace("reward", "profit"), "with 'columns: {reward: NAME}'"),
    "no header": ("\n".join(LINES), "nothing is named obs*"),
    "done beside a timeout": (
        CLEAN.replace("terminal", "done"),
        "with 'columns: {terminal: done}', or",
    ),
    "an action's probability": (csv(FRAME.assign(action_prob=1)), "'action_prob' matches action*"),
    "a vector in a cell": (
        csv(FRAME.assign(obs_0="[1, 2]")),
        "Give each number a column of its own",
    ),
    "an open quote": (
        csv(FRAME.assign(note=list("abcdeXghijkl"))).replace("X", '"odd'),
        "column 'note', row 5: the quote before 'odd' is not closed",
    ),
    "mixed steps and no ids": (
        csv(FRAME.drop(columns="episode").assign(step=np.arange(12) // 2)),
        "line 5 (row 3): the step goes from 1 to 1",
    ),
    "no rows": (HEADER + "\n", "a header but no rows"),
    "nothing": ("\n\n", "it is empty"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8 text"),
    "Latin-1": (("Température\n" + CLEAN).encode("latin-1"), "not UTF-8 text"),
    "a pickle": (b"\x80\x04\x95", "none is ever loaded"),
    "a cut Parquet file": (FRAME.to_parquet()[:200], "truncated or damaged"),
    "a cut HDF5 file": (b"\x89HDF\r\n\x1a\n\0\0", "truncated or damaged"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(cli, variant):
    text, message = REFUSED[variant]
    assert message in cli.refuses("inspect", write(text))


def test_a_declared_decimal_mark_settles_the_doubt(cli):
    write("obs\taction\treward\tterminal\n1\t2\t1,234\t1\n")
    assert cli.json("inspect", "log.csv", "--set", "decimal=,")["return_mean"] == pytest.approx(
        1.234
    )


def test_columns_under_the_users_own_names(cli):
    write(
        "Run,Time,Temp [C],Flow 2,Flow 1,Valve,Profit,Done,Note\n"
        "b,0.5,1,2,3,0.1,5,0,x\nb,1.1,4,5,6,0.2,7,1,y\n"
    )
    columns = {"observations": ["temp [c]", "flow*"], "actions": "Valve", "reward": "profit"}
    columns |= {"episode": "Run", "step": "Time", "timeout": "Done"}
    dataset = load_dataset("log.csv", columns=columns)
    assert dataset.observations.tolist() == [[1, 3, 2], [4, 6, 5]]
    assert dataset.observation_space.names == ("Temp [C]", "Flow 1", "Flow 2")
    assert (dataset.returns().tolist(), dataset.terminals.any()) == ([12], False)
    assert "Columns that are not used: Note." in dataset.notes
    assert "Did you mean 'Profit'?" in cli.refuses(
        "inspect", "log.csv", "--set", "columns.reward=proft"
    )


def test_named_columns_keep_the_files_order_and_successors_follow_it():
    write("obs_x,obs_a,next_obs_a,next_obs_x,action,action_prob,reward\n1,2,4,3,0.5,0.9,0\n")
    dataset = load_dataset("log.csv", exclude=["action_prob"])
    assert dataset.observations.tolist() == [[1, 2]]
    assert dataset.successors.tolist() == [[3, 4]]
    assert dataset.action_space.names == ("action",)


def test_successors_are_paired_by_name_wherever_next_stands():
    write("x,y,y_next,x_next,action,reward\n1,10,20,2,0.5,0\n")
    columns = {"observations": ["x", "y"], "next_observations": "*_next"}
    assert load_dataset("log.csv", columns=columns).successors.tolist() == [[2, 20]]


def test_gyms_done_is_no_terminal_at_a_time_limit():
    write("obs,action,reward,done,truncated\n1,0.5,1,1,0\n2,0.5,1,0,0\n3,0.5,1,1,1\n")
    dataset = load_dataset("log.csv", columns={"terminal": "done"})
    assert (dataset.terminals.tolist(), dataset.returns().tolist()) == ([1, 0, 0], [1, 2])


@pytest.mark.parametrize("more", [{}, {"timeout": [0, 0, 0, 0, 1]}])
def test_ids_end_episodes_where_terminals_mark_goals(more):
    frame = pd.DataFrame({"episode": [0, 0, 0, 1, 1], "terminal": [0, 1, 1, 0, 1], **more})
    write(csv(frame.assign(obs=1, action=0.5, reward=1)))
    assert load_dataset("log.csv", episodes_end_at="timeouts").returns().tolist() == [3, 2]


def test_a_data_frame_trains_and_a_policy_takes_its_columns_by_name():
    assert_same_rows(load_dataset(FRAME), load_dataset(write(CLEAN)))
    trained = stitchrl.train(FRAME, seeds=np.int64(2), steps=1, set="hidden=[8]")
    policy, shuffled = stitchrl.load_policy(trained.policies[2]), FRAME[sorted(FRAME)]
    expected = policy(FRAME.iloc[:, :12].to_numpy())
    np.testing.assert_allclose(policy(shuffled), expected, atol=1e-6)
    np.testing.assert_allclose(policy(shuffled.iloc[:1]), expected[:1], atol=1e-6, strict=True)
    np.testing.assert_allclose(policy(shuffled.iloc[3]), expected[3], atol=1e-6, strict=True)


def test_step_numbers_show_resets_and_missing_rows(cli):
    frame = pd.DataFrame(
        {"step": [0, 1, 2, 4, 5, 0, 1], "obs": range(7), "action": 0.5, "reward": 1}
    )
    assert pairs(load_dataset(write(csv(frame)))) == [(0, 1), (1, 2), (3, 4), (5, 6)]
    summary = cli.json("inspect", "log.csv")
    assert counts(summary) == (2, 4, 5)
    assert warned(summary, "Step numbers skip")


def test_an_id_that_ends_without_a_flag_is_unfinished_where_others_have_one(cli):
    write(csv(FRAME.assign(timeout=np.arange(12) == 11)))
    assert cli.json("inspect", "log.csv")["unfinished_episodes"] == 1


def test_parquet_with_a_vector_in_each_cell(cli):
    frame = FRAME.iloc[:, 12:].assign(obs=FRAME.iloc[:, :12].to_numpy().tolist())
    frame.to_parquet("log.parquet")
    assert_same_rows(load_dataset("log.parquet"), load_dataset(write(CLEAN)))
    frame.assign(obs=[[1.0]] * 11 + [[1.0, 2.0]]).to_parquet("log.parquet")
    assert "column 'obs', row 11" in cli.refuses("inspect", "log.parquet")
    frame.assign(obs_mode="auto").to_parquet("log.parquet")
    assert "'exclude: [obs_mode]'" in cli.refuses("inspect", "log.parquet")
