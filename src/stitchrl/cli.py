"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stitchrl.errors import InputError, about

app = typer.Typer(
    help="Offline reinforcement learning from a study file to a report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DATA_HELP = "A known name, a path, a URL or minari:<id>."
ENV_HELP = "A Gymnasium environment's id."
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, with its value in YAML."),
]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--env-option", metavar="KEY=VALUE", help="An argument of gymnasium.make."),
]


def _print_json(content: Any) -> None:
    print(json.dumps(content, indent=1))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to put the study.")],
    data: Annotated[str | None, typer.Option(help=DATA_HELP)] = None,
    env: Annotated[str | None, typer.Option(help="The data's simulator, if it has one.")] = None,
    assignments: Assignments = None,
) -> None:
    """Start a study that snakemake and dvc repro can run, fitted to your data if you give it."""
    from stitchrl.pipeline import scaffold
    from stitchrl.study.document import parse_assignments

    study = scaffold.init(folder, data, env, parse_assignments(assignments or []))
    print(f"Wrote {study}. To run it: cd {shlex.quote(str(folder))} && snakemake --cores all")


@app.command()
def plan(
    file: Annotated[Path, typer.Argument(help="A study file.")] = Path("config.yaml"),
    assignments: Assignments = None,
    measure: Annotated[
        bool | None, typer.Option(help="Estimate time and disk.  [default: unless --json]")
    ] = None,
    as_json: Json = False,
) -> None:
    """List a study's runs as done, running, failed or to do, and estimate time and disk."""
    from stitchrl.pipeline import status
    from stitchrl.study.document import parse_assignments

    study, store = status.open_plan(file, parse_assignments(assignments or []))
    found: dict[str, Any] = {"runs": status.list_runs(study, store)}
    if not as_json:
        print(status.describe_runs(found["runs"]), flush=True)
    if measure or (measure is None and not as_json and not all(r["done"] for r in found["runs"])):
        from stitchrl.pipeline.forecast import forecast

        found["estimate"] = vars(forecast(study, store))
    if as_json:
        _print_json(found)
    elif "estimate" in found:
        print(status.describe_forecast(found["estimate"]))


@app.command()
def inspect(
    data: Annotated[str, typer.Argument(help=DATA_HELP)],
    env: Annotated[str | None, typer.Option(help="Check the data against this one.")] = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Show a dataset's sizes, spaces and returns, and what looks wrong."""
    from stitchrl.pipeline.status import describe_dataset, inspect_dataset
    from stitchrl.study.document import parse_assignments

    summary = inspect_dataset(data, env, parse_assignments(assignments or []))
    _print_json(summary) if as_json else print(describe_dataset(summary))


@app.command()
def collect(
    policy: Annotated[str, typer.Option(help="A policy file, a D4RL file, random or pong-player.")],
    env: Annotated[str, typer.Option(help=ENV_HELP)],
    steps: Annotated[int, typer.Option(help="Rows to collect.")],
    out: Annotated[Path, typer.Option(help="A .hdf5, .npz, .csv or .parquet file.")],
    seed: int = 0,
    deterministic: Annotated[bool, typer.Option(help="Take the mean action.")] = False,
    env_options: EnvOptions = None,
) -> None:
    """Make a dataset by playing a policy in a simulator."""
    from stitchrl.data.collect import collect as collect_log
    from stitchrl.data.options import Recipe
    from stitchrl.data.write import check_writable, write_log
    from stitchrl.envs.spec import Env
    from stitchrl.study.document import parse_assignments
    from stitchrl.validation import validate

    check_writable(out)
    if out.resolve() == Path(policy).resolve():
        raise InputError(f"{out}: it is the policy's own file. Give --out another name.")
    recipe = {"policy": policy, "steps": steps, "seed": seed, "deterministic": deterministic}
    environment = Env(env, parse_assignments(env_options or []))
    write_log(collect_log(validate(Recipe, recipe), environment), out)


@app.command()
def train(
    agent: Annotated[str, typer.Option(help="Such as bc, cql, iql, rebrac or d3rlpy.BEAR.")],
    out: Annotated[Path, typer.Option(help="The folder for policies and scores.")],
    data: Annotated[str | None, typer.Option(help=DATA_HELP)] = None,
    seeds: Annotated[str, typer.Option(help="Separated by commas.")] = "0",
    steps: Annotated[int | None, typer.Option(help="Updates.  [default: 100000]")] = None,
    env: Annotated[str | None, typer.Option(help="Score the snapshots in this one.")] = None,
    assignments: Assignments = None,
) -> None:
    """Train one agent on several seeds at once. The same command again resumes."""
    from stitchrl.pipeline import single

    trained = single.train(data, agent, seeds, steps, out, env, assignments or [])
    for path in [*trained.policies.values(), *filter(None, [trained.scores])]:
        print(path)
    for seed, why in trained.failures.items():
        print(f"error: seed {seed} failed: {why}", file=sys.stderr)
    raise typer.Exit(1 if trained.failures else 0)


def _estimate(policy: Path, data: str, options: dict[str, Any], as_json: bool) -> None:
    from stitchrl.pipeline.judge import judge
    from stitchrl.policy import load_policy

    found = judge(load_policy(policy), data, options)
    text = (
        "{value:.6g} estimated, against {logged_value:.6g} for the logged behaviour (discount "
        "{discount:g}). Distance {distance:.0%}, outside the data {outside:.0%}: {verdict}."
    )
    _print_json(found) if as_json else print(text.format(**found))


@app.command()
def evaluate(
    policy: Annotated[Path, typer.Argument(help="A policy file, or a D4RL file.")],
    env: Annotated[str | None, typer.Option(help=ENV_HELP)] = None,
    data: Annotated[str | None, typer.Option(help="Estimate from this log instead.")] = None,
    assignments: Assignments = None,
    episodes: int = 10,
    seed: Annotated[int, typer.Option(help="Of the starting states.")] = 0,
    epsilon: Annotated[
        float | None, typer.Option(help="Chance of a random discrete action.")
    ] = None,
    env_options: EnvOptions = None,
    as_json: Json = False,
) -> None:
    """Score a policy by its mean return in a simulator, or estimate its value from a log."""
    from stitchrl.envs.spec import Env
    from stitchrl.evaluate.rollout import Arena
    from stitchrl.evaluate.settings import Evaluation
    from stitchrl.policy import load_policy
    from stitchrl.study.document import parse_assignments
    from stitchrl.training import cpu
    from stitchrl.validation import validate

    evaluation = validate(Evaluation, {"episodes": episodes, "seed": seed, "epsilon": epsilon})
    if data and not (env or env_options or evaluation != Evaluation()):
        return _estimate(policy, data, parse_assignments(assignments or []), as_json)
    if data or assignments or not env:
        raise InputError("give --env with its options, or else --data with --set.")
    environment, loaded = Env(env, parse_assignments(env_options or [])), load_policy(policy)
    with about(policy), cpu.threads(1):
        [returns] = Arena(environment).returns([loaded], evaluation)
    if as_json:
        _print_json({"value": returns.mean(), "returns": returns.tolist(), "env": str(environment)})
    else:
        spread = f" ± {returns.std(ddof=1):.6g}" if episodes > 1 else ""
        print(f"{returns.mean():.6g}{spread} over {episodes} episodes of {environment}")


@app.command()
def export(
    policy: Annotated[Path, typer.Argument(help="A policy file.")],
    out: Annotated[Path, typer.Option(help="The .onnx file.")],
) -> None:
    """Write a policy as ONNX: raw observations in, actions in the data's units out."""
    from stitchrl.export import export_onnx
    from stitchrl.policy import load_policy

    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: give --out a name that ends in .onnx.")
    loaded = load_policy(policy)
    with about(policy):
        export_onnx(loaded, out)
    print(out)


@app.command()
def report(
    scores: Annotated[
        Path, typer.Argument(help="A CSV (method, task, seed, step, return), or a study file.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the report.")],
    interval: Annotated[Literal["t", "percentile"], typer.Option(help="Of aggregates.")] = "t",
    baseline: Annotated[str | None, typer.Option(help="The method to compare with.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--reference", metavar="TASK=RANDOM,EXPERT", help="Returns for 0 and 100."),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark, if in doubt.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A study's key.")
    ] = None,
) -> None:
    """Make tables, figures and report.html from any table of scores, or from a study so far."""
    from stitchrl.report.build import report_so_far, report_table
    from stitchrl.study.document import parse_assignments

    study = scores.suffix.lower() in (".yaml", ".yml")
    if (interval != "t" or baseline or assignments or decimal) if study else overrides:
        raise InputError("--set is for a study file, and the other options for a table of scores.")
    if study:
        print(report_so_far(scores, parse_assignments(overrides or []), out))
    else:
        print(report_table(scores, out, interval, baseline, assignments or [], decimal))


@app.command(hidden=True)
def job(
    root: Path,
    plan_file: Path,
    rule: str,
    names: Annotated[list[str] | None, typer.Argument()] = None,
) -> None:
    """Run one of the workflow's jobs."""
    from stitchrl.pipeline.jobs import Jobs

    Jobs.from_file(plan_file, root).run(rule, names or [])


def main() -> None:
    try:
        app(prog_name="stitchrl")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk, or a folder that cannot be written
        if not error.errno:
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if error.filename is None else 2)
