"""Starting Spark with Delta on a machine that has no session: its Java, jars and settings."""

import atexit
import importlib.metadata
import importlib.resources
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from filelock import FileLock

from synthlake.errors import SetupError
from synthlake.leftovers import scratch_folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Marks a session that was started here, whose catalog lasts only as long as the process.
OURS = "spark.synthlake.local"
# Written once Spark has started on a folder of jars, which shows that none is half fetched.
FETCHED = "fetched"
WAREHOUSE = Path("spark-warehouse")  # where Spark keeps named tables by default


def start(home: Path) -> "SparkSession":
    """Start local Spark. Delta's jars are fetched into `home` the first time."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    java, spark = java_version(), release_of("pyspark")
    require_compatible(java, spark)
    # Rows cross as Arrow batches, so the conversions that this warns of never touch them.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile() as log:
        try:
            # The lock keeps a second job from fetching into the same folder.
            with FileLock(home / "jars.lock"), _output_to(log), _interrupts_as_before():
                settings = local_settings(home) | {"spark.local.dir": str(_spill_folder())}
                session = SparkSession.builder.config(map=dict(settings)).getOrCreate()
                if "spark.jars.ivy" in settings:
                    Path(settings["spark.jars.ivy"], FETCHED).touch()
                _remove_empty_warehouse(session)
                return session
        except (PySparkRuntimeError, Py4JError):
            log.seek(0)
            raise _cannot_fetch(log.read()) or _cannot_start(java, spark) from None


def release_of(package: str) -> tuple[int, int]:
    """The major and minor version of an installed package."""
    major, minor, *_ = importlib.metadata.version(package).split(".")
    return int(major), int(minor)


def java_version() -> int:
    """The major version of the Java that Spark would use: JAVA_HOME's, or else the PATH's."""
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None)
    printed = java and subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    if found := re.search(r'version "(?:1\.)?(\d+)', printed or ""):  # Java 8 calls itself 1.8
        return int(found[1])
    javas = _listed(supported_javas(release_of("pyspark")))
    raise SetupError(
        f"Spark needs Java, and none was found. Install Java {javas}, or set JAVA_HOME."
    )


def supported_javas(spark: tuple[int, int]) -> tuple[int, ...]:
    """The Java releases that a Spark release's documentation names."""
    return (17, 21, 25) if spark >= (4, 2) else (17, 21)


def require_compatible(java: int, spark: tuple[int, int]) -> None:
    """Refuse a pair that is known not to start. Any other is given its chance.

    Before Spark 4.2, Hadoop calls `Subject.getSubject`, which throws from Java 23 on.
    """
    if java < 17 or (java >= 23 and spark < (4, 2)):
        raise _cannot_start(java, spark)


def _cannot_fetch(printed: bytes) -> SetupError | None:
    """The error for a start that failed over Delta's jars, if what the JVM printed says so."""
    if b"unresolved dependency" not in printed:
        return None
    remedy = (
        "Java does not trust the server's certificate. Add its authority to Java's cacerts"
        if b"PKIX path building failed" in printed
        else "Set SYNTHLAKE_MAVEN to a mirror's URL"
    )
    return SetupError(
        f"The Delta jars could not be fetched from Maven. {remedy}, or set SYNTHLAKE_JARS to a "
        "folder that holds them."
    )


def _cannot_start(java: int, spark: tuple[int, int]) -> SetupError:
    javas, failure = supported_javas(spark), f"Spark {spark[0]}.{spark[1]} does not start on Java"
    if java in javas:
        return SetupError(
            f"{failure} {java} here, though it supports it. Check SPARK_DRIVER_MEMORY, and that "
            "SPARK_HOME does not name another Spark."
        )
    upgrade = ", or upgrade pyspark and delta-spark" if java > max(javas) else ""
    return SetupError(f"{failure} {java}. Set JAVA_HOME to a Java {_listed(javas)}{upgrade}.")


def _listed(versions: tuple[int, ...]) -> str:
    return f"{', '.join(map(str, versions[:-1]))} or {versions[-1]}"


def local_settings(home: Path) -> dict[str, str]:
    """The settings of a local session. It also points Spark's workers at this Python."""
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    # TorchDistributor starts `python` and `torchrun` by name.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    cores = os.cpu_count() or 1
    settings = {
        OURS: "true",
        "spark.master": "local[*]",
        "spark.app.name": "synthlake",
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", "4g"),
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(cores),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        # Markers such as 0001-01-01 are refused otherwise. Databricks sets these too.
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
        "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    }
    return settings | _delta_jars(home)


def delta_artifact() -> str:
    """The Maven name of the installed Delta's jar. From 4.1 on, each Spark has a build."""
    major, minor = release_of("pyspark")
    if release_of("delta-spark") >= (4, 1):
        return f"delta-spark_{major}.{minor}_2.13"
    if (major, minor) != (4, 0):  # its metadata lets pip install this pair
        raise SetupError(f"Delta 4.0 does not run on Spark {major}.{minor}. Upgrade delta-spark.")
    return "delta-spark_2.13"


def _delta_jars(home: Path) -> dict[str, str]:
    """The settings that give Spark Delta's jars: from a folder if they are there, else by Ivy."""
    artifact, version = delta_artifact(), importlib.metadata.version("delta-spark")
    ivy = (home / f"{artifact}-{version}").resolve()
    named = os.environ.get("SYNTHLAKE_JARS")
    if not named and not (ivy / FETCHED).exists():
        if mirror := os.environ.get("SYNTHLAKE_MAVEN"):
            os.environ["DEFAULT_ARTIFACT_REPOSITORY"] = mirror
        return {"spark.jars.packages": f"io.delta:{artifact}:{version}", "spark.jars.ivy": str(ivy)}
    folder = Path(named or ivy / "jars").resolve()
    for needed in (f"{artifact}-{version}.jar", f"delta-storage-{version}.jar"):
        if not any(folder.glob(f"*{needed}")):
            raise SetupError(
                f"{folder} lacks {needed}. Set SYNTHLAKE_JARS to a folder that holds "
                f"io.delta:{artifact}:{version} and every jar that it depends on."
            )
    # Spark's jars go first. Delta brings older copies of Hadoop, Parquet and Jackson, and Spark
    # does not run on those.
    spark_home = os.environ.get("SPARK_HOME") or str(importlib.resources.files("pyspark"))
    folders = Path(spark_home, "jars"), folder
    return {"spark.driver.extraClassPath": os.pathsep.join(str(each / "*") for each in folders)}


def _remove_empty_warehouse(spark: "SparkSession") -> None:
    """The catalog's first use makes this folder where the job runs, whether it needs it or not."""
    spark.catalog.databaseExists("default")
    with suppress(OSError):  # it holds tables
        WAREHOUSE.rmdir()


def _spill_folder() -> Path:
    """Spark shuffles and caches real rows on disk, and a JVM that is killed leaves them there."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder("spark"))


@contextmanager
def _interrupts_as_before() -> Iterator[None]:
    """PySpark's Ctrl-C handler calls the JVM in the middle of another call, and so crashes."""
    handler = signal.getsignal(signal.SIGINT)
    yield
    if handler and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)


@contextmanager
def _output_to(log: IO[bytes]) -> Iterator[None]:
    """The JVM keeps the output streams that it is started with, so this quiets it for good."""
    sys.stdout.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(log.fileno(), stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
