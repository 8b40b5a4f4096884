"""Tabular Q-learning on a fixed dataset, beside imitation. Nothing is discounted."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from stitchrl.demonstrations.schema import Problem

SWEEPS, STEP_SIZE, LOW_START = 200, 0.5, -100.0
Table = dict[str, dict[str, float]]  # state: action: a value, or a weight


def q_learning(problem: Problem, seen_only: bool = False, start: float = 0.0) -> Table:
    data = problem.transitions()
    seen = set(data)
    q = {
        state: {action: start for action in own if not seen_only or (state, action) in seen}
        for state, own in problem.moves.items()
    }
    for _ in range(SWEEPS):
        for state, action in data:
            later, reward = problem.moves[state][action]
            target = reward + max(q.get(later, {}).values(), default=0)
            q[state][action] += STEP_SIZE * (target - q[state][action])
    return q


def greedy(q: Table) -> Table:
    """A tie goes to the action that is listed first."""
    return {state: {max(own, key=own.__getitem__): 1} for state, own in q.items() if own}


def imitation(problem: Problem) -> Table:
    policy: Table = defaultdict(dict)
    for (state, action), count in Counter(problem.transitions()).items():
        policy[state][action] = count
    return policy


def expected_return(problem: Problem, policy: Mapping[str, Mapping[str, float]]) -> float:
    values: dict[str, float] = defaultdict(float)
    for state in problem.latest_first():
        weights = policy.get(state, {})
        for action, weight in weights.items():
            later, reward = problem.moves[state][action]
            values[state] += weight / sum(weights.values()) * (reward + values[later])
    return values[problem.start]


def learners(problem: Problem) -> dict[str, Table]:
    return {
        "Q-learning": q_learning(problem),
        "Seen actions only": q_learning(problem, seen_only=True),
        "Q starts low": q_learning(problem, start=LOW_START),
    }


def data_return(problem: Problem) -> float:
    rewards = (problem.moves[state][action][1] for state, action in problem.transitions())
    return sum(rewards) / len(problem.episodes)
