import pyarrow as pa
import pytest

import synthlake
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session


@pytest.fixture(scope="session")
def customers(spark, tmp_path_factory):
    rows = synthlake.simulated_bank(6000)[["age", "income", "marital", "region", "mortgage"]]
    table = DeltaTable.at(str(tmp_path_factory.mktemp("customers") / "table"), Session())
    table.write(spark.createDataFrame(pa.Table.from_pandas(rows)), "append", "test")
    return str(table)
