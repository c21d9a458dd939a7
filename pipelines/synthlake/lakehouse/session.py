"""The Spark session: the one that is there, or a local one with Delta."""

import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING

from synthlake.errors import SetupError
from synthlake.lakehouse import local_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def on_databricks() -> bool:
    """Whether this process runs on Databricks compute."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def home() -> Path:
    """Where a machine that is not Databricks keeps its jars and its ledger."""
    return Path(os.environ.get("SYNTHLAKE_HOME") or Path.home() / ".synthlake")


def require(*modules: str, extra: str = "local") -> None:
    """Refuse to go on without these modules, and name the extra that installs them."""
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise SetupError(
            f"This needs {' and '.join(missing)}. Install Synthlake with its `{extra}` extra."
        )


class Session:
    """The Spark session of one job. It is passed to all that needs Spark.

    Starting Spark takes seconds, so with none given it is found or started at the first use. A
    job on text files, or one that is refused for a wrong path, then never waits for it.
    """

    def __init__(self, spark: "SparkSession | None" = None) -> None:
        self._spark = spark

    @property
    def spark(self) -> "SparkSession":
        """The running session."""
        self._spark = self._spark or _find_or_start()
        return self._spark


def _find_or_start() -> "SparkSession":
    require("pyspark")
    from pyspark.sql import SparkSession

    from synthlake.engines.spark_frames import silence_query_logs

    silence_query_logs()
    if session := SparkSession.getActiveSession():
        return session
    if on_databricks() or "SPARK_REMOTE" in os.environ or "PYSPARK_GATEWAY_PORT" in os.environ:
        return SparkSession.builder.getOrCreate()
    require("delta")
    return local_spark.start(home())


def is_ours(spark: "SparkSession") -> bool:
    """Whether this is a local session that Synthlake started."""
    from synthlake.engines.spark_frames import setting

    return not on_databricks() and setting(spark, local_spark.OURS) == "true"
