from datetime import UTC, datetime

import pytest

import synthlake
from synthlake.engines.spark_schemas import arrow_schema, spark_schema
from synthlake.errors import DataError
from tests.support import quick_fit

pytestmark = pytest.mark.floor
EVERY_TYPE = (
    "a boolean, b tinyint, c smallint, d int, e bigint not null, f float, g double, "
    "h decimal(9, 2), i string, j binary, k date, l timestamp, m timestamp_ntz, "
    "n interval day to second, o array<timestamp>, p map<string, int>, q struct<r: date>"
)


def test_each_type_is_converted_as_spark_converts_it_and_comes_back(spark):
    frame = spark.createDataFrame([], EVERY_TYPE)
    assert arrow_schema(frame.schema) == frame.toArrow().schema
    assert spark_schema(arrow_schema(frame.schema)) == frame.schema


def test_a_timestamp_column_is_fitted_sampled_and_resampled(spark):
    rows = spark.range(4000).selectExpr(
        "timestamp_seconds(1.6e9 + id * 3600) AS at", "id % 5 = 0 AS late"
    )
    made = quick_fit(rows, "privbayes", epsilon=8).sample_spark(spark, 200)
    middle = made.toArrow()["at"].sort()[100].as_py()
    assert datetime(2020, 10, 15, tzinfo=UTC) < middle < datetime(2021, 1, 15, tzinfo=UTC)
    balanced = synthlake.resample(rows, "late")
    assert (made.dtypes, balanced.dtypes, balanced.count()) == (rows.dtypes, rows.dtypes, 6400)


def test_a_type_that_arrow_lacks_is_refused_by_name(spark):
    with pytest.raises(DataError, match=r"'doc'.*variant"):
        quick_fit(spark.range(9).selectExpr("id AS n", "parse_json('1') AS doc"))
