"""Do CURL and SPR learn something that holds on episodes that they never saw?

CQL trains with each on four fifths of a dataset's episodes. On batches from the rest, a hit is a
prediction that lies nearer to its own target than to those of the batch's other samples. A
constant representation would score chance, and a nearly constant one would have few directions.
"""

import argparse

import torch
import torch.nn.functional as F

import stitchrl
from stitchrl.agents.members import Members
from stitchrl.agents.settings.pessimistic import CQLSettings
from stitchrl.ssl.settings import SelfSupervision
from stitchrl.training import cpu
from stitchrl.training.learner import Learner
from stitchrl.training.replay import OfflineReplay

CANDIDATES, BATCHES = 64, 20
VECTORS = {"hidden": (64, 64), "batch_size": 128, "action_samples": 2, "critic_lr": 1e-3}
IMAGES = {"hidden": (256,), "batch_size": 32, "observation_scaling": "mean_image"}


def effective_rank(vectors):
    """Of the centred rows: e to the entropy of their singular values."""
    values = torch.linalg.svdvals(vectors - vectors.mean(0)) + 1e-12
    return float(torch.special.entr(values / values.sum()).sum().exp())


@torch.no_grad()
def held_out_scores(learner, replay):
    """The share of hits, and the targets' effective rank. SPR predicts its last step ahead."""
    ssl, hits, targets = learner.agent.ssl, [], []
    draws = torch.randint(
        2**62, (BATCHES, 1, CANDIDATES), generator=torch.Generator().manual_seed(0)
    )
    for each in draws:
        batch = learner.agent.view(replay.sample(each, learner.horizon))
        if learner.horizon:
            rollout = ssl.roll_out(batch)
            known = rollout.known[0, -1]
            guess, target = (F.normalize(y[0, -1], dim=1) for y in rollout[1:3])
            likeness = guess @ target.T
        else:
            known, likeness = torch.ones(CANDIDATES).bool(), ssl.logits(batch)[0]
            target = ssl.momentum_encoder(batch.observations, ssl.shown(batch.actions))[0]
        hits.append((likeness.argmax(1) == torch.arange(CANDIDATES))[known])
        targets.append(target)
    return float(torch.cat(hits).float().mean()), effective_rank(torch.cat(targets))


def measure(dataset, kind, updates):
    """Scores before and after training. The encoder sees no action, which would give it away."""
    pixels, device = dataset.observation_space.pixels, torch.device("cpu")
    normalise = "batch" if not pixels else "layer" if kind == "curl" else "min_max"
    ssl = SelfSupervision(kind=kind, normalise=normalise, hide_action=True)
    settings = CQLSettings(ssl=ssl, **IMAGES if pixels else VECTORS)
    members = Members([settings], [0], dataset.observation_space, dataset.action_space, device)

    seen, unseen = (OfflineReplay(dataset, device) for _ in range(2))
    border = dataset.episode_ends[len(dataset.episode_ends) * 4 // 5 - 1]
    seen.rows, unseen.rows = seen.rows[seen.rows < border], unseen.rows[unseen.rows >= border]
    learner = Learner(members, seen, dataset)

    def scores():
        probe = Learner(members, unseen, None)  # a learner's random streams have one batch size
        probe.agent.load_state_dict(learner.agent.state_dict())
        return held_out_scores(probe, unseen)

    before = scores()
    for _ in range(updates):
        learner.advance()
    return before, scores()


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"Chance is {1 / CANDIDATES:.1%}.\n")
    print(
        "| data | method | updates | hits untrained | hits | effective rank |\n" + "|---" * 6 + "|"
    )
    for name, updates in (("hopper-medium-local", 3000), ("pong-medium-local", 600)):
        dataset = stitchrl.load_dataset(name, size=100_000)
        for kind in ("curl", "spr"):
            with cpu.tuned_for_training(), cpu.threads(1):
                (untrained, _), (hits, rank) = measure(dataset, kind, updates)
            cells = f"{updates:,} | {untrained:.1%} | {hits:.1%} | {rank:.0f}"
            print(f"| `{name}` | {kind.upper()} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
