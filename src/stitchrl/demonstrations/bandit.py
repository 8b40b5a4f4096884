"""ATAC with a horizon of one step, where the game between actor and critic is a linear program."""

import numpy as np
from scipy.optimize import linprog

from stitchrl.demonstrations.schema import Bandit


def pessimistic_policy(bandit: Bandit, beta: float, relative: bool) -> np.ndarray:
    """argmax_π min_f [π·f + β·Bell(f)]. Relative pessimism subtracts the behaviour's μ·f."""
    f, behaviour = np.array(bandit.hypotheses), np.array(bandit.behaviour)
    offsets = beta * np.square(f - bandit.rewards) @ behaviour - relative * f @ behaviour
    arms = len(behaviour)
    # The unknowns are π and the minimum, which must not exceed any hypothesis's value.
    solution = linprog(
        [0] * arms + [-1],
        A_ub=np.column_stack([-f, np.ones(len(f))]),
        b_ub=offsets,
        A_eq=[[1] * arms + [0]],
        b_eq=[1],
        bounds=[(0, 1)] * arms + [(None, None)],
    )
    return solution.x[:arms]
