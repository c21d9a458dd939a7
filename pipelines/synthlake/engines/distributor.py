"""Training through TorchDistributor, on the driver's GPU if it has one."""

import io
import logging
import re
from contextlib import redirect_stdout
from typing import Any, cast

from pyspark.sql import SparkSession

from synthlake.engines.engine import Launch
from synthlake.errors import SetupError
from synthlake.methods.contract import Reporter, Weights

MARK = "synthlake:"


def launch(spark: SparkSession, job: Launch, reporter: Reporter) -> Weights:
    from pyspark.ml.torch.distributor import TorchDistributor

    # A single-node cluster schedules no GPUs, and training then finds the card by itself.
    scheduled = int(spark.conf.get("spark.driver.resource.gpu.amount", None) or 0) > 0
    distributor = TorchDistributor(num_processes=1, local_mode=True, use_gpu=scheduled)
    distributor.logger.setLevel(logging.WARNING)
    try:
        with redirect_stdout(_Listener(reporter)):
            return cast(Weights, distributor.run(_train, job))
    except RuntimeError as error:
        causes = re.findall(r"^(?:[\w.]+\.)?(\w+Error)\b", str(error), re.MULTILINE)
        raise SetupError(
            f"The training process failed ({', '.join(dict.fromkeys(causes)) or 'killed'}). "
            "Check that the driver has enough memory and that torch runs on it."
        ) from None


def _train(job: Launch) -> Weights:
    return job.run(_Speaker())


class _Speaker:
    """In the training process: reports through its output, which the distributor relays."""

    def step(self, done: int, total: int) -> None:
        if done % max(total // 100, 1) == 0:
            print(f"{MARK}step {done} {total}", flush=True)

    def say(self, text: str) -> None:
        print(f"{MARK}say {text}", flush=True)


class _Listener(io.TextIOBase):
    """On the driver: passes those reports on, and drops the launcher's chatter."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def write(self, line: Any) -> int:
        kind, _, rest = line.strip().partition(" ")
        if kind == f"{MARK}step":
            self._reporter.step(*map(int, rest.split()))
        elif kind == f"{MARK}say":
            self._reporter.say(rest)
        return len(line)
