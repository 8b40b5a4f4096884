"""The keys of a demonstration's study file."""

import math
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from pydantic import Field

from stitchrl.errors import suggest
from stitchrl.schema import Section

MOST = 100  # problems, states, actions of a state, episodes, arms, hypotheses or values of β
SIZE = {"min_length": 1, "max_length": MOST}
Number = Annotated[float, Field(ge=-1e6, le=1e6)]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


@dataclass(frozen=True, kw_only=True)
class Problem(Section):
    """A deterministic task and its data. It starts in the first state."""

    # state: action: next state and reward. A state with no entry is terminal.
    moves: dict[Name, dict[Name, tuple[Name, Number]]] = field(metadata=SIZE)
    episodes: tuple[tuple[str, ...], ...] = field(metadata=SIZE)  # the actions taken

    def __post_init__(self) -> None:
        if not all(1 <= len(actions) <= MOST for actions in self.moves.values()):
            raise ValueError(f"each state under 'moves' needs from 1 to {MOST} actions")
        try:
            self.latest_first()
        except CycleError as error:
            loop = " to ".join(reversed(error.args[1]))
            raise ValueError(f"every episode must end, but {loop} is a loop") from None
        self.transitions()

    @property
    def start(self) -> str:
        return next(iter(self.moves))

    def latest_first(self) -> list[str]:
        leads_to = {s: [later for later, _ in own.values()] for s, own in self.moves.items()}
        return [s for s in TopologicalSorter(leads_to).static_order() if s in self.moves]

    def transitions(self) -> list[tuple[str, str]]:
        """The data's states and actions, in order."""
        found = []
        for number, actions in enumerate(self.episodes, 1):
            state = self.start
            for action in actions:
                if action not in (own := self.moves.get(state, {})):
                    hint = suggest(action, own).rstrip(".") if own else "It is terminal"
                    raise ValueError(f"episode {number}: {state} has no action '{action}'. {hint}")
                found.append((state, action))
                state = own[action][0]
            if state in self.moves:
                raise ValueError(f"episode {number} stops in {state}, which is not terminal")
        return found


@dataclass(frozen=True, kw_only=True)
class Bandit(Section):
    rewards: tuple[Number, ...] = field(metadata=SIZE)  # of each arm
    behaviour: tuple[Number, ...]  # each arm's chance in the data
    hypotheses: tuple[tuple[Number, ...], ...] = field(metadata=SIZE)  # of the rewards
    beta: tuple[Number, ...] = field(metadata=SIZE)

    def __post_init__(self) -> None:
        if {len(each) for each in (self.behaviour, *self.hypotheses)} != {len(self.rewards)}:
            raise ValueError("'behaviour' and each hypothesis need a number for each reward")
        if min(self.behaviour) < 0 or not math.isclose(sum(self.behaviour), 1, abs_tol=1e-6):
            raise ValueError("'behaviour' holds probabilities, so they must add up to 1")
        if min(self.beta) < 0:
            raise ValueError("'beta' cannot be negative")


@dataclass(frozen=True, kw_only=True)
class Demonstrations(Section):
    tabular: dict[Name, Problem] | None = field(default=None, metadata=SIZE)
    bandit: Bandit | None = None
