"""Live curves in TensorBoard and, if the study asks for it, in Weights & Biases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter

from stitchrl.agents import PREPARATIONS
from stitchrl.errors import InputError
from stitchrl.pipeline.store import Store
from stitchrl.report.text import file_name
from stitchrl.study.plan import Plan, Run

Row = Mapping[str, float]  # with a `step`
Write = Callable[[int, Row], None]


@contextmanager
def _tensorboard(plan: Plan, store: Store, run: Run) -> Iterator[Write]:
    names = file_name(run.task), file_name(run.method), f"seed-{run.seed}-{run.id[:6]}"
    writer = SummaryWriter(str(store.root.joinpath(plan.name, "tensorboard", *names)))

    def write(step: int, values: Row) -> None:
        for name, value in values.items():
            writer.add_scalar(name, value, step)
        writer.flush()

    with writer:
        yield write


@contextmanager
def _wandb(plan: Plan, store: Store, run: Run) -> Iterator[Write]:
    import wandb

    assert plan.wandb
    try:
        logged = wandb.init(
            project=plan.wandb.project,
            entity=plan.wandb.entity,
            id=run.id,
            resume="allow",
            reinit="create_new",  # a pack has several at once
            name=f"{run.method}, {run.task}, seed {run.seed}",
            group=plan.name,
            config={"method": run.method, "task": run.task, "seed": run.seed}
            | plan.phases[run.id].settings,
            dir=store.work,
            settings=wandb.Settings(console="off", quiet=True),
        )
    except wandb.Error as error:
        raise InputError(f"wandb: {error} Log in, or set WANDB_MODE=offline.") from None
    with logged:
        # Its own counter cannot go back, as a resumed run and a later evaluation do.
        logged.define_metric("*", step_metric="step")
        yield lambda step, values: logged.log({"step": step, **values})


@contextmanager
def watched(plan: Plan, store: Store, phase: str) -> Iterator[Callable[[Sequence[Row]], None]]:
    """Yields a function that takes a phase's log so far, and writes the rows that are new."""
    agent, written = plan.phases[phase].agent, 0
    prefix = f"{agent}/" if agent in PREPARATIONS else ""
    with ExitStack() as stack:
        writers = [stack.enter_context(_tensorboard(plan, store, r)) for r in plan.runs_of[phase]]
        for run in {run.id: run for run in plan.runs_of[phase] if plan.wandb}.values():
            writers.append(stack.enter_context(_wandb(plan, store, run)))

        def catch_up(rows: Sequence[Row]) -> None:
            nonlocal written
            for row in rows[written:]:
                values = {prefix + name: value for name, value in row.items() if name != "step"}
                for write in writers:
                    write(int(row["step"]), values)
            written = len(rows)

        yield catch_up


def publish_scores(
    plan: Plan, store: Store, phase: str, name: str, returns: Mapping[int, Sequence[float]]
) -> None:
    with watched(plan, store, phase) as catch_up:
        catch_up([{"step": step, name: fmean(own)} for step, own in returns.items()])
