"""Count what becomes of distinct problems of every kind, most of them extreme.

The long profile judges 20,000, and `--census=N` any number. `-s` shows the counts.
"""

import traceback
from collections import Counter
from itertools import count

import numpy as np
from census import FAULTS, judged, print_counts
from hypothesis import HealthCheck, Phase, given, seed, settings

from convexsvm import testing
from convexsvm.testing._source import source_of

STRATEGIES = {
    "Hard": testing.hard_margin_problems,
    "Budget": testing.slack_budget_problems,
    "Soft": testing.soft_margin_problems,
    "Nu": testing.nu_margin_problems,
    "OneClass": testing.one_class_problems,
    "EpsReg": testing.epsilon_regression_problems,
    "NuReg": testing.nu_regression_problems,
    "ASR": testing.penalized_asr_problems,
}
SOUND = ["certified", "certified to rounding", "infeasible", "infeasible to rounding", "declined"]
VERIFIED = ["changed answer rejected", "near answer accepted"]
BATCH = 100
# CVXPY costs ten times as much as SMO, and ends in the same finish and certificate.
CVXPY_SHARE = 0.05


def distinct_problems(strategy, number):
    seen = set()
    for batch in count():
        drawn = []

        @seed(batch)
        @settings(
            # The first few examples can be the same under every seed.
            max_examples=min(BATCH, max(number - len(seen), 12)),
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(strategy(extreme=batch % 4 != 3))
        def collect(problem):
            drawn.append(problem)  # noqa: B023

        collect()
        for problem in drawn:
            if (source := source_of(problem)) not in seen:
                seen.add(source)
                yield problem, source
                if len(seen) == number:
                    return


def test_nothing_is_wrongly_certified(request):
    long = request.config.getoption("--hypothesis-profile") == "long"
    number = request.config.getoption("--census") or (20_000 if long else 80)
    counts, faults = Counter(), []
    for kind, strategy in STRATEGIES.items():
        problems = distinct_problems(strategy, -(-number // len(STRATEGIES)))
        for index, (problem, source) in enumerate(problems):
            rng, method = np.random.default_rng(index), "auto"
            if rng.random() < CVXPY_SHARE:
                methods = ["primal", "dual", "max_margin"]
                method = methods[rng.integers({"ASR": 1, "Hard": 3, "Budget": 3}.get(kind, 2))]
            tol = 1e-8 if rng.random() < 0.75 else 1e-4
            try:
                events = list(judged(problem, method, tol, rng))
            except Exception:
                events = [("crashed", traceback.format_exc())]
            for outcome, details in events:
                counts[outcome, kind] += 1
                if outcome in FAULTS:
                    faults.append(f"# {outcome}, {method=}, {tol=}: {details}\n{source}")

    print_counts(counts, SOUND + VERIFIED + FAULTS, STRATEGIES)
    print(*faults, sep="\n")
    assert len(faults) == 0
    assert all(counts["certified", kind] for kind in STRATEGIES)
