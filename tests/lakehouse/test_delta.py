from synthlake.lakehouse.delta import DeltaTable


def test_an_overwrite_can_bring_the_first_timestamp_without_a_zone(spark, tmp_path):
    table = DeltaTable.at(str(tmp_path / "made"))
    table.publish(spark.range(1), True, "first")
    table.publish(spark.sql("SELECT TIMESTAMP_NTZ '2024-01-01 09:00:00' AS at"), True, "second")
    assert table.read().dtypes == [("at", "timestamp_ntz")]
