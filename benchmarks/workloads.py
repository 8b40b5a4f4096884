"""What the update benchmark times."""

from dataclasses import dataclass, field, replace

import numpy as np

from stitchrl.agents import AGENTS
from stitchrl.augment.settings import Augment
from stitchrl.ssl.settings import SelfSupervision

TARGET_EVERY, QUANTILES = 2000, 200  # the thesis's
WARMED_UP = 50_000  # a step past ATAC's and BRAC's warm-ups


@dataclass(frozen=True)
class Work:
    name: str
    agent: str
    hidden: tuple = (256, 256)
    own: dict = field(default_factory=dict)  # further settings
    discrete: bool = False
    pixels: bool = False
    batch: int = 256
    observations: int = 17
    actions: int = 6
    members: tuple = (1, 3, 9)
    base: "Work | None" = None  # the same without an add-on
    first_step: int = 0

    def settings(self, **more):
        return AGENTS[self.agent](hidden=self.hidden, batch_size=self.batch, **self.own | more)

    def network(self):
        widths = "-".join(map(str, self.hidden))
        if self.pixels:
            return f"Nature CNN, batch {self.batch}"
        if len(set(self.hidden)) == 1:
            widths = f"{len(self.hidden)}×{self.hidden[0]}"
        usual = (self.batch, self.observations) == (Work.batch, Work.observations)
        return widths if usual else f"{widths}, {self.observations} inputs, batch {self.batch}"

    def plus(self, name, **own):
        return replace(
            self, name=f"{self.name}, {name}", own=self.own | own, base=self, members=(3,)
        )


def make_arrays(work):
    random, rows = np.random.default_rng(0), 20_000 if work.pixels else 100_000
    observations = random.standard_normal((rows, work.observations), np.float32)
    if work.pixels:
        observations = random.integers(256, size=(rows, 1, 84, 84), dtype=np.uint8)
    actions = random.uniform(-1, 1, (rows, work.actions)).astype(np.float32)
    return {
        "observations": observations,
        "actions": random.integers(work.actions, size=rows) if work.discrete else actions,
        "rewards": random.standard_normal(rows, np.float32),
        "terminals": np.zeros(rows, dtype=bool),
        "timeouts": np.arange(rows) % 1000 == 999,
    }


COPIED = {"target_every": TARGET_EVERY}
VECTORS = [
    Work("BC", "bc"),
    Work("SAC", "sac"),
    Work("TD3+BC", "td3bc"),
    Work("IQL", "iql"),
    Work("AWAC", "awac"),
    Work("DQN", "dqn", own=COPIED, discrete=True),
    Work("ReBRAC", "rebrac"),
    Work("BCQ", "bcq"),
    Work("discrete BC", "bc", discrete=True),
    Work("discrete BCQ", "bcq", own=COPIED, discrete=True),
    Work("discrete CQL", "cql", own=COPIED, discrete=True),
]
ATARI = {"hidden": (512,), "discrete": True, "pixels": True, "batch": 32}
PIXELS = [
    Work("pixel BC", "bc", **ATARI),
    Work("pixel DQN", "dqn", own=COPIED, **ATARI),
    Work("pixel CQL", "cql", own=COPIED | {"quantiles": QUANTILES}, **ATARI),
]
CQL = Work("CQL", "cql", (256, 256, 256))
PENALISED = [Work("CQL", "cql"), Work("Cal-QL", "calql")]
WITHOUT_PEER = [
    Work("BRAC", "brac", first_step=WARMED_UP),
    Work("Fisher-BRC", "fisher_brc"),
    Work("ATAC", "atac", first_step=WARMED_UP),
    Work("COMBO", "combo", own={"rollout_starts": 1000}),
]
ADD_ONS = [
    *(
        VECTORS[2].plus(kind, augment=Augment(kind=kind))
        for kind in ("gaussian", "amplitude", "cutout")
    ),
    CQL.plus("gaussian", augment=Augment(kind="gaussian")),
    *(
        PIXELS[2].plus(kind, augment=Augment(kind=kind))
        for kind in ("shift", "crop", "cutout", "amplitude")
    ),
    *(
        work.plus(kind.upper(), ssl=SelfSupervision(kind=kind))
        for work in (VECTORS[2], PIXELS[2])
        for kind in ("curl", "spr")  # SGI fine-tunes with SPR's update
    ),
]
UNTUNED = [
    {"hidden": (300, 211), "batch": 100},
    {"hidden": (93, 57), "batch": 1024},
]
# Most of the thesis's updates, in the packs that its studies form.
NOISE, SHIFT = {"augment": Augment(kind="gaussian")}, {"augment": Augment(kind="shift")}
THESIS = [
    replace(work, name=f"{work.name}{title}", own=work.own | own, members=members)
    for work, title, own, members in [
        (replace(VECTORS[0], hidden=CQL.hidden), "", {}, (3,)),
        (VECTORS[1], "", {}, (3,)),
        (CQL, "", {}, (3,)),
        (CQL, ", gaussian", NOISE, (12,)),
        (CQL, ", CURL", {"ssl": SelfSupervision(kind="curl")}, (6,)),
        (CQL, ", SPR", {"ssl": SelfSupervision(kind="spr")}, (6,)),
        *((work, "", {}, (3,)) for work in PIXELS),
        (PIXELS[2], ", shift", SHIFT, (12,)),
        (replace(PIXELS[2], hidden=(256,)), ", CURL", {"ssl": SelfSupervision(kind="curl")}, (9,)),
        (replace(PIXELS[2], hidden=(256,)), ", SPR", {"ssl": SelfSupervision(kind="spr")}, (3,)),
    ]
]
SUITES = {
    "thesis": THESIS,
    "papers": [*VECTORS, *PIXELS],
    "cql": [
        CQL,
        CQL.plus("bf16", precision="bf16"),
        CQL.plus("4 gradient samples", gradient_samples=4),
    ],
    "small": [replace(work, hidden=(64, 64)) for work in [*VECTORS, *PENALISED]],
    "others": [replace(work, members=(3,)) for work in [PENALISED[1], *WITHOUT_PEER]],
    "add-ons": ADD_ONS,
    "untuned": [
        replace(work, observations=40, actions=11, members=(3,), **sizes)
        for sizes in UNTUNED
        for work in [*VECTORS[:6], CQL]
    ],
}
