import os

import pandas as pd
import pytest

from synthlake.errors import ConfigError
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session

pytestmark = pytest.mark.floor


def test_an_overwrite_can_bring_a_name_with_a_space_and_a_timestamp_without_a_zone(catalog):
    table = DeltaTable.at("lake.made", Session())
    table.publish(catalog.range(1), True, "first")
    rows = catalog.sql("SELECT 7 AS `loan amount`, TIMESTAMP_NTZ '2024-01-01 09:00:00' AS at")
    table.publish(rows, True, "second")
    assert table.read().dtypes == [("loan amount", "int"), ("at", "timestamp_ntz")]
    assert [write.note for write in table.writes()] == ["second", "first"]


def test_a_tables_note_outlasts_an_optimize_but_not_someone_elses_rows(catalog):
    table = DeltaTable.at("lake.made", Session())
    table.publish(catalog.range(0, 10, 1, 2), False, "ours")
    catalog.sql("OPTIMIZE lake.made")
    assert (table.history()[0]["operation"], table.last_note()) == ("OPTIMIZE", "ours")
    catalog.range(3).write.format("delta").mode("overwrite").saveAsTable("lake.made")
    assert table.last_note() is None


def test_a_table_that_could_not_be_written_is_refused_ahead(catalog):
    catalog.sql("CREATE VIEW lake.shown AS SELECT 1 AS n")
    catalog.sql(
        "CREATE TABLE lake.kept (n INT) USING delta TBLPROPERTIES (delta.appendOnly = true)"
    )
    for name, cause in [
        ("nowhere.made", "Cannot create the table nowhere.made"),
        ("lake.shown", "not a Delta table"),
        ("lake.kept", "appendOnly"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            DeltaTable.at(name, Session()).check_publishable(overwrite=True)
    DeltaTable.at("lake.new", Session()).check_publishable(overwrite=False)
    assert {table.name for table in catalog.catalog.listTables("lake") if table.namespace} == {
        "shown",
        "kept",
    }


def test_someones_parquet_files_are_never_taken_for_a_dead_write(spark, tmp_path):
    pd.DataFrame({"n": [1]}).to_parquet(tmp_path / "part-0.parquet")
    table = DeltaTable.at(str(tmp_path), Session())
    table.remove_uncommitted()
    with pytest.raises(ConfigError, match="something other than a Delta table"):
        table.publish(spark.range(1), True, "ours")
    assert os.listdir(tmp_path) == ["part-0.parquet"]
