"""The demo's wall time beside a bare Spark start, Delta write and Delta read."""

import subprocess
import sys
import tempfile
import time

from common import show

BARE = """
from synthlake.lakehouse.session import Session
spark = Session().spark
spark.range(50_000).write.format("delta").save("bare")
spark.read.format("delta").load("bare").toArrow()
"""


def seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - started


bare, demo = seconds("-c", BARE), seconds("-m", "synthlake", "demo")
show("seconds", {"bare": bare, "demo": demo, "ratio": demo / bare})
