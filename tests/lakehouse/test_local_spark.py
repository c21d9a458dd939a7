import importlib.metadata
import os

import pytest

from synthlake.errors import SetupError
from synthlake.lakehouse import local_spark


@pytest.fixture
def installed(monkeypatch):
    versions = {}
    monkeypatch.setattr(importlib.metadata, "version", versions.__getitem__)
    monkeypatch.delenv("SYNTHLAKE_JARS", raising=False)
    return lambda spark, delta: versions.update({"pyspark": spark, "delta-spark": delta})


@pytest.mark.parametrize(
    ("spark", "delta", "artifact"),
    [
        ("4.0.5", "4.0.1", "delta-spark_2.13"),
        ("4.0.5", "4.4.1", "delta-spark_4.0_2.13"),
        ("4.3.0", "4.5.0", "delta-spark_4.3_2.13"),
    ],
)
def test_deltas_artifact_follows_the_installed_versions(
    installed, tmp_path, spark, delta, artifact
):
    installed(spark, delta)
    packages = local_spark.local_settings(tmp_path)["spark.jars.packages"]
    assert packages == f"io.delta:{artifact}:{delta}"


def test_a_delta_that_has_no_jars_for_this_spark_is_refused(installed, tmp_path):
    installed("4.3.0", "4.0.1")
    with pytest.raises(SetupError, match=r"Delta 4\.0 does not run on Spark 4\.3"):
        local_spark.local_settings(tmp_path)


def test_a_folder_of_jars_is_taken_whole_after_sparks_own(installed, tmp_path, monkeypatch):
    installed("4.3.0", "4.5.0")
    monkeypatch.setenv("SYNTHLAKE_JARS", str(tmp_path))
    (tmp_path / "delta-spark_2.13-4.0.1.jar").touch()
    with pytest.raises(SetupError, match=r"lacks delta-spark_4\.3_2\.13-4\.5\.0\.jar"):
        local_spark.local_settings(tmp_path)
    (tmp_path / "delta-spark_4.3_2.13-4.5.0.jar").touch()
    (tmp_path / "io.delta_delta-storage-4.5.0.jar").touch()
    sparks, deltas = local_spark.local_settings(tmp_path)["spark.driver.extraClassPath"].split(
        os.pathsep
    )
    assert (sparks.endswith("pyspark/jars/*"), deltas) == (True, f"{tmp_path}/*")


@pytest.mark.parametrize(
    ("java", "spark", "message"),
    [
        (
            "25.0.3",
            "4.0.5",
            "Spark 4.0 does not start on Java 25. Set JAVA_HOME to a Java 17 or 21, or upgrade",
        ),
        (
            "1.8.0_402",
            "4.3.0",
            "Spark 4.3 does not start on Java 8. Set JAVA_HOME to a Java 17, 21 or 25.",
        ),
    ],
)
def test_a_java_that_spark_cannot_use_is_named(
    installed, tmp_path, monkeypatch, java, spark, message
):
    program = tmp_path / "bin" / "java"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho 'openjdk version \"{java}\"' >&2")
    program.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    installed(spark, "4.0.1")
    with pytest.raises(SetupError, match=message):
        local_spark.start(tmp_path)


@pytest.mark.parametrize(
    ("printed", "remedy"),
    [
        ("Host repo1.maven.org not found.", "SYNTHLAKE_MAVEN"),
        ("javax.net.ssl.SSLHandshakeException: PKIX path building failed", "Java's cacerts"),
    ],
)
def test_a_failed_fetch_of_the_jars_names_its_remedy(printed, remedy):
    assert remedy in str(local_spark._cannot_fetch(f"{printed}\nunresolved dependency".encode()))
    assert local_spark._cannot_fetch(printed.encode()) is None
