"""The attack on noisy releases at full size, on each private method as it is and with less noise.

    python benchmarks/audit.py
    python benchmarks/audit.py dpgan --noise 1 0.5 --runs 8000

It exits with 1 if a method is refuted with its true noise, or is not with less.
"""

import argparse
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

from common import show
from threadpoolctl import threadpool_limits

from synthlake import methods
from synthlake.audit import direct
from synthlake.config import AuditSettings
from synthlake.privacy import randomness


@contextmanager
def noise_times(share):
    """Scales the noise that is added to counts, gradients and votes, and not what is charged."""
    counts, normal = randomness.with_discrete_gaussian, randomness.normal
    with patch.multiple(
        randomness,
        with_discrete_gaussian=lambda exact, sigma: counts(exact, share * sigma),
        normal=lambda size: share * normal(size),
    ):
        yield


def here(task, items):
    with threadpool_limits(1):
        return list(map(task, items))


def main():
    private = [name for name in methods.METHODS if methods.find(name).TRAITS.private]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("methods", nargs="*", default=private)
    parser.add_argument("--noise", type=float, nargs="+", default=[1, 0.25])
    parser.add_argument("--runs", type=int)
    args = parser.parse_args()

    wrong = False
    for method in args.methods:
        settings = AuditSettings(method=method, runs=args.runs)
        for share in args.noise:
            started = time.process_time()
            with noise_times(share):
                found = direct.attack(settings, here)
            figures = {"lower_bound": found.lower_bound, "ceiling": found.ceiling}
            show(f"{method}, noise × {share:g}", figures | {"cpu_s": time.process_time() - started})
            wrong |= (found.lower_bound > settings.epsilon) != (share < 1)
    sys.exit(int(wrong))


if __name__ == "__main__":
    main()
