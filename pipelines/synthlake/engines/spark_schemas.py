"""Spark's types as Arrow's, and back.

PySpark's own converters are private, and their arguments change between releases.
"""

import pyarrow as pa
from pyspark.sql import types as spark

_SIMPLE = {
    spark.BooleanType(): pa.bool_(),
    spark.ByteType(): pa.int8(),
    spark.ShortType(): pa.int16(),
    spark.IntegerType(): pa.int32(),
    spark.LongType(): pa.int64(),
    spark.FloatType(): pa.float32(),
    spark.DoubleType(): pa.float64(),
    spark.StringType(): pa.string(),
    spark.BinaryType(): pa.binary(),
    spark.DateType(): pa.date32(),
    spark.TimestampType(): pa.timestamp("us", "UTC"),
    spark.TimestampNTZType(): pa.timestamp("us"),
    spark.DayTimeIntervalType(): pa.duration("us"),
    spark.NullType(): pa.null(),
}
_SIMPLE_BACK = {arrow: kind for kind, arrow in _SIMPLE.items()}


def arrow_schema(schema: spark.StructType) -> pa.Schema:
    """The schema of the Arrow batches that Spark makes of a DataFrame's rows."""
    return pa.schema(pa.field(f.name, _arrow_type(f.dataType), f.nullable) for f in schema)


def spark_schema(schema: pa.Schema) -> spark.StructType:
    """The Spark schema for Arrow batches, whose types must be those of `arrow_schema`."""
    return spark.StructType(
        [spark.StructField(f.name, _spark_type(f.type), f.nullable) for f in schema]
    )


def _arrow_type(kind: spark.DataType) -> pa.DataType:
    match kind:
        case spark.StringType() | spark.CharType() | spark.VarcharType():  # with any collation
            return pa.string()
        case spark.DecimalType():
            return pa.decimal128(kind.precision, kind.scale)
        case spark.DayTimeIntervalType():  # from and to any field
            return pa.duration("us")
        case spark.ArrayType():
            return pa.list_(pa.field("element", _arrow_type(kind.elementType), kind.containsNull))
        case spark.MapType():
            value = pa.field("value", _arrow_type(kind.valueType), kind.valueContainsNull)
            return pa.map_(_arrow_type(kind.keyType), value)
        case spark.StructType():
            return pa.struct(arrow_schema(kind))
        case spark.UserDefinedType():
            return _arrow_type(kind.sqlType())
    # A variant or a geometry is only named, so that the column can be refused or left out.
    return _SIMPLE.get(kind) or pa.opaque(pa.null(), kind.simpleString(), "Spark")


def _spark_type(kind: pa.DataType) -> spark.DataType:
    if pa.types.is_decimal(kind):
        return spark.DecimalType(kind.precision, kind.scale)
    if pa.types.is_map(kind):
        key, item = _spark_type(kind.key_type), _spark_type(kind.item_type)
        return spark.MapType(key, item, kind.item_field.nullable)
    if pa.types.is_list(kind):
        return spark.ArrayType(_spark_type(kind.value_type), kind.value_field.nullable)
    if pa.types.is_struct(kind):
        return spark_schema(pa.schema(kind))
    return _SIMPLE_BACK[kind]
