"""Training through TorchDistributor: processes on the driver, or one on each worker's GPU."""

import io
import logging
import os
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from synthlake.config import TrainingSettings
from synthlake.contract import Reporter, Weights
from synthlake.engines import shards
from synthlake.engines.engine import Launch
from synthlake.engines.spark_frames import is_serverless, setting
from synthlake.engines.spark_tasks import gpu_slots, slots
from synthlake.errors import SetupError, shows_errors

MARK = "synthlake:"
IGNORE_SSL = "pytorch.spark.distributor.ignoreSsl"
# NCCL gives up on a process after ten minutes, and PATE-GAN's first trains alone for longer while
# the others wait. A process that dies needs no timeout, since its launcher then ends the rest.
PATIENCE = timedelta(days=7)
REPORTS = 100  # of progress in one training: one for each percent, since each is a line in a log
NAMED_CAUSES = 3  # the later errors of a failed training only follow from the first ones


def check(spark: SparkSession, where: TrainingSettings) -> None:
    """What TorchDistributor would refuse or wait on for long, found before the fit is charged."""
    if (where.on_workers or where.processes > 1) and is_serverless(spark):
        raise SetupError(
            "Serverless compute trains in one process, on the driver. Leave out `processes` and "
            "`on_workers`, or use a dedicated cluster."
        )
    if not where.on_workers:
        return
    if _gpus(spark, "task") not in (0, 1):  # it hides the GPUs below 1, and hangs above
        raise SetupError("To train on workers, set spark.task.resource.gpu.amount to 1.")
    if _is_on(spark, "spark.ssl.enabled") and not _is_on(spark, IGNORE_SSL):
        raise SetupError(
            "This cluster encrypts its traffic, and training on workers would not. Train on the "
            f"driver, or accept that by setting {IGNORE_SSL}."
        )
    most, kind = (gpu_slots(spark), "GPUs") if _gpus(spark, "task") else (slots(spark), "cores")
    if where.processes > most:
        raise SetupError(
            f"The {where.processes} training processes must all start at once, and the workers "
            f"have {most} {kind}. Ask for fewer processes."
        )


def launch(
    spark: SparkSession, job: Launch, files: list[list[Path]], reporter: Reporter
) -> Weights:
    """`files` holds, for each batch of rows, a shard for each process."""
    if is_serverless(spark):  # TorchDistributor reads settings that are hidden there
        return job.run(shards.take([path for batch in files for path in batch]), reporter)

    import torch
    from pyspark.ml.torch.distributor import TorchDistributor

    processes, on_driver = job.where.processes, not job.where.on_workers
    if on_driver and processes > 1:  # NCCL cannot put two on one card
        processes = min(processes, torch.cuda.device_count() or processes)
    # A single-node cluster schedules no GPUs, and training then finds the cards by itself.
    scheduled = _gpus(spark, "driver" if on_driver else "task") >= 1
    distributor = TorchDistributor(processes, on_driver, scheduled)
    distributor.logger.setLevel(logging.WARNING)
    listener = _Listener(reporter)
    try:
        # It relays the driver's processes to the first stream, and the workers' to the second.
        with redirect_stdout(listener), redirect_stderr(listener):
            return cast(Weights, distributor.run(_discreetly, job, files, shows_errors()))
    except (RuntimeError, PySparkException, Py4JJavaError) as error:
        listener.write(str(error))
        causes = [name for name in listener.failures if name != "ChildFailedError"]
        raise SetupError(
            f"A training process failed ({', '.join(causes[:NAMED_CAUSES]) or 'killed'}). Check "
            "that each has enough memory, a GPU or core of its own, and a torch that runs."
        ) from None


def _gpus(spark: SparkSession, holder: str) -> float:
    return float(setting(spark, f"spark.{holder}.resource.gpu.amount") or 0)


def _is_on(spark: SparkSession, name: str) -> bool:
    return str(setting(spark, name)).lower() == "true"


def _discreetly(job: Launch, files: list[list[Path]], show_errors: bool) -> Weights:
    """What a process prints stays in its worker's log, so an error gives only its class."""
    try:
        return _train(job, files)
    except Exception as error:
        if show_errors:
            raise
        sys.exit(f"{type(error).__name__}: its message may quote private values")


def _train(job: Launch, files: list[list[Path]]) -> Weights:
    import torch
    from torch import distributed

    # The distributor starts fewer processes than were asked for if it has fewer GPUs.
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    rows = shards.take([path for batch in files for path in batch[rank::ranks]])
    if ranks == 1:
        return job.run(rows, _Speaker(rank))
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group(
        "nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE
    )
    # On the driver, the result is that of whichever process ends last.
    result = [job.run(rows, _Speaker(rank), rank, ranks)]
    distributed.broadcast_object_list(result, src=0)
    # The group is left for the exit to end: in torch 2.7, destroying it right after a collective
    # deadlocks, as its worker thread waits for the GIL to free the tensors.
    return result[0]


class _Speaker:
    """In a training process: the first reports through its output, which is relayed."""

    def __init__(self, rank: int) -> None:
        self._first = rank == 0

    def step(self, done: int, total: int) -> None:
        if self._first and done % max(total // REPORTS, 1) == 0:
            print(f"{MARK}step {done} {total}", flush=True)

    def say(self, text: str) -> None:
        if self._first:
            print(f"{MARK}say {text}", flush=True)


class _Listener(io.TextIOBase):
    """On the driver: passes those reports on, and keeps only the classes of any errors."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._errors = reporter, sys.stderr
        self.failures: dict[str, None] = {}

    def write(self, line: Any) -> int:
        kind, _, rest = line.strip().partition(" ")
        if kind == f"{MARK}step":
            self._reporter.step(*map(int, rest.split()))
        elif kind == f"{MARK}say":
            self._reporter.say(rest)
        elif shows_errors():
            self._errors.write(line)
        self.failures |= dict.fromkeys(re.findall(r"\b(\w+(?:Error|CheckFailed)):", line))
        return len(line)
