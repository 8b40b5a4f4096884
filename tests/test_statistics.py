import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stitchrl.report.statistics import aggregate, performance_profile, probability_of_improvement

X = np.array([[0.2, 0.9, 1.3], [0.4, 0.7, 1.1], [0.3, 1.0, 0.6], [0.5, 0.8, 1.6]])
Y = np.array([[0.1, 0.8, 0.9], [0.3, 0.6, 1.2], [0.3, 0.9, 0.5], [0.2, 0.4, 1.0]])
scores = st.lists(st.integers(-50, 150), min_size=2, max_size=5).map(lambda s: np.array(s, float))


def test_worked_values():
    values = {name: each.value for name, each in aggregate(X.T).items()}
    assert values == pytest.approx({"iqm": 0.75, "mean": 0.783333, "median": 0.85}, abs=1e-6)
    assert aggregate([np.array([0, 1, 2, 3, 4, 5, 6, 100.0])])["iqm"].value == 3.5
    assert probability_of_improvement(X.T, Y.T).value == pytest.approx(0.760417, abs=1e-6)
    assert performance_profile(X.T, np.array([0.5, 1]))[0] == pytest.approx([8 / 12, 3 / 12])
    # from all 19,683 stratified resamples
    assert aggregate(X[:3].T, "percentile")["iqm"] == pytest.approx((0.72, 0.58, 0.88))


def test_percentile_statistics_match_rliable():
    library = pytest.importorskip("rliable.library")
    metrics = pytest.importorskip("rliable.metrics")
    random = np.random.default_rng(0)
    x, y = (random.normal([20, 50, 60, 90], [5, 20, 10, 15], (7, 4)) + lead for lead in (5, 0))
    np.random.seed(0)  # rliable ignores its own seed argument

    functions = metrics.aggregate_iqm, metrics.aggregate_mean, metrics.aggregate_median
    points, bounds = library.get_interval_estimates(
        {"x": x}, lambda runs: np.array([each(runs) for each in functions]), reps=3000
    )
    ours = np.array(list(aggregate(x.T, "percentile").values())).T
    np.testing.assert_allclose(ours[0], points["x"], rtol=1e-12)
    np.testing.assert_allclose(ours[1:], bounds["x"], atol=0.6)  # of widths near 10

    points, bounds = library.get_interval_estimates(
        {"xy": (x, y)}, metrics.probability_of_improvement, reps=600
    )
    value, *interval = probability_of_improvement(x.T, y.T, "percentile")
    assert value == pytest.approx(points["xy"], rel=1e-12)
    np.testing.assert_allclose(interval, bounds["xy"].ravel(), atol=0.03)

    thresholds = np.linspace(10, 110, 6)
    points, bounds = library.create_performance_profile({"x": x}, thresholds, reps=2000)
    share, *band = performance_profile(x.T, thresholds, "percentile")
    np.testing.assert_allclose(share, points["x"], rtol=1e-12)
    np.testing.assert_allclose(band, bounds["x"], atol=1.01 / 28)


def test_seeds_are_resampled_and_the_default_is_students_interval():
    seeds = np.array([0, 10, 50, 90, 100.0])
    assert aggregate([seeds], "percentile")["mean"] == pytest.approx((50, 14, 86), abs=2)
    students = stats.ttest_1samp(seeds, 0).confidence_interval()
    assert aggregate([seeds])["mean"][1:] == pytest.approx(students, abs=0.5)
    assert aggregate([seeds]) == aggregate([seeds])


def test_with_three_seeds_the_default_covers_the_truth_and_percentiles_do_not():
    random = np.random.default_rng(0)
    means, deviations = np.array([[50.0], [60], [70]]), np.array([[5], [10], [15]])
    population = random.normal(means, deviations, (3, 100_000))
    truth = {"iqm": stats.trim_mean(population.ravel(), 0.25), "mean": 60, "median": 60}
    trials = [random.normal(means, deviations, (3, 3)) for _ in range(1000)]
    for interval, low, high in (("t", 0.93, 0.98), ("percentile", 0.65, 0.88)):
        found = [aggregate(runs, interval, resamples=400) for runs in trials]
        for name, value in truth.items():
            assert low <= np.mean([e[name].low <= value <= e[name].high for e in found]) <= high


@pytest.mark.parametrize("interval", ["t", "percentile"])
def test_one_seed_gives_no_interval(interval):
    samples = [np.array([1.0]), np.array([2.0, 3.0])]
    for estimate in (
        *aggregate(samples, interval).values(),
        probability_of_improvement(samples, samples, interval),
    ):
        assert np.isfinite(estimate.value)
        assert np.isnan(estimate[1:]).all()
    assert np.isnan(performance_profile(samples, np.array([2.0]), interval)[1:]).all()


def test_three_wins_out_of_three_are_not_certainty():
    estimate = probability_of_improvement([np.array([4, 5, 6.0])], [np.array([1, 2, 3.0])])
    assert estimate.value == estimate.high == 1
    assert 0.4 < estimate.low < 0.6


@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=3))
def test_improvement_is_symmetric(tasks):
    x, y = zip(*tasks, strict=True)
    forward, backward = probability_of_improvement(x, y), probability_of_improvement(y, x)
    assert forward.low <= forward.value <= forward.high
    assert (1 - forward.value, 1 - forward.high, 1 - forward.low) == pytest.approx(
        backward, abs=1e-6
    )


@given(st.lists(scores, min_size=1, max_size=3), st.sampled_from([0.5, 4]), st.integers(-99, 99))
def test_aggregates_follow_a_change_of_scale(samples, scale, shift):
    plain = aggregate(samples, resamples=200)
    moved = aggregate([scale * each + shift for each in samples], resamples=200)
    for name, estimate in plain.items():
        assert estimate.low <= estimate.value <= estimate.high
        assert moved[name] == pytest.approx(scale * np.array(estimate) + shift, abs=1e-4)
