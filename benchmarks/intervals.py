"""How often the report's "95%" intervals cover the truth, in simulated studies."""

import argparse

import numpy as np
from scipy import stats

from stitchrl.report.statistics import METRICS, aggregate, probability_of_improvement

# Each task's true mean and its deviation between seeds
STUDIES = {
    "1 task": ([50], [10]),
    "2 tasks, one steady": ([40, 55], [1, 10]),
    "3 tasks, alike": ([45, 50, 55], [10, 10, 10]),
    "3 tasks, far apart": ([40, 60, 80], [2, 10, 20]),
    "4 tasks": ([30, 55, 60, 90], [8, 15, 5, 10]),
    "9 tasks": (np.linspace(20, 100, 9), np.linspace(2, 15, 9)),
}
LEAD = 0.5  # of the better method, in deviations


def coverage(means, deviations, interval, options):
    random = np.random.default_rng(0)
    means, deviations = np.array(means, float)[:, None], np.array(deviations, float)[:, None]

    def draw(seeds, lead=0.0):
        return random.normal(means + lead * deviations, deviations, (len(means), seeds))

    iqm = stats.trim_mean(draw(500_000).ravel(), 0.25)
    truths = [iqm, means.mean(), np.median(means), stats.norm.cdf(LEAD / np.sqrt(2))]
    hits = np.zeros(len(truths))
    for _ in range(options.trials):
        runs = draw(options.seeds)
        estimates = [*aggregate(runs, interval, options.resamples).values()]
        estimates.append(probability_of_improvement(draw(options.seeds, LEAD), runs, interval))
        hits += [e.low <= truth <= e.high for e, truth in zip(estimates, truths, strict=True)]
    return hits / options.trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=1000)
    options = parser.parse_args()
    print(f"{options.seeds} seeds, {options.trials} trials; default (percentile)\n")
    print(f"| study | {' | '.join(METRICS)} | improvement |\n|---|---|---|---|---|")
    for name, tasks in STUDIES.items():
        both = [coverage(*tasks, interval, options) for interval in ("t", "percentile")]
        cells = [f"{t:.1%} ({percentile:.0%})" for t, percentile in zip(*both, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
