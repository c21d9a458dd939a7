import datetime as dt
import gzip
import json
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from synthlake import cli
from synthlake.config import CsvSettings, FitSettings, checked
from synthlake.engines.tables import seeded_keys
from synthlake.errors import ConfigError, DataError, SynthlakeWarning
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.model.plan import Plan
from synthlake.privacy.budget import Budget
from synthlake.privacy.ledger import Ledger

CLEAN = (
    'branch,種別,amount,opened,ok\n001,普通,1234.5,2024-01-31,true\n010,"当座\n'
    '旧",-2,2024-02-01,false\n10,NA,,2024-12-05,true\n'
)
EXPECTED = {
    "branch": ["001", "010", "10"],
    "種別": ["普通", "当座\n旧", "NA"],
    "amount": [1234.5, -2, None],
    "opened": [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 12, 5)],
    "ok": [True, False, True],
}


def source(tmp_path, content, name="table.csv", **settings):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_source(Session(), str(path), CsvSettings(**settings), seeded_keys(0))


def read(*arguments, **settings):
    return source(*arguments, **settings).typed_like(None).rows.to_pydict()


def dates(*spellings):
    text = CLEAN
    for old, new in zip(("2024-01-31", "2024-02-01", "2024-12-05"), spellings, strict=True):
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("e\n", "e\r\n").replace("ok\n", "ok\r\n"),
        "\n\n" + CLEAN.replace("e\n", "e\n\n,,,,\n"),
        "Accounts, as of May\n\n" + CLEAN,
        "Accounts,,,,\n,,,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("true", "TRUE"),
        CLEAN.replace("e\n", "e,\n").replace("ok\n", "ok,\n"),
        CLEAN.replace("1234.5", "１２３４.５").replace(",-2,", ",2-,").replace(",,", ",#DIV/0!,"),
        CLEAN.replace("1234.5", "1\u00a0234.5"),
        dates("31/01/2024", "01/02/2024", "05/12/2024"),
        dates("1/31/24", "2/1/24", "12/5/24"),
        dates("2024/1/31", "2024年2月1日", "5 Dec 2024"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_gzip_and_a_named_encoding(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz") == EXPECTED
    assert read(tmp_path, CLEAN.encode("cp932"), encoding="cp932") == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp932"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16"),
        (gzip.compress(CLEAN.encode()), "is compressed"),
        ('a,n,note\nx,1,ok\ny,2,"SECRET\nz,3,ok\n', "Line 3 .* quote that is not closed"),
        ('a,n,note\nx,1,"SECRET\ny,2,"ok"\nz,3,ok\n', "Line 2 .* quote"),
        ('a,n,note\nx,1,ok\ny,2,SECRET"\n', "Line 3 .* closes nothing"),
        ("p,q,\n1,2,\n3,4,SECRET\n", "Column 3 .* values but no name"),
        ("p,q,,,,\n1,2,,,,\n3,4,,,,SECRET\n", "Column 6 .* values but no name"),
        ("k,v\nSECRET,1\nb,2\n\n合計,3\n", "Row 5 .* total. Pass --totals"),
        ("k,v\na,1.234\nb,12.500\nc,999\n", "like 1.234. .* 'float' or 'float_comma'"),
        ("k,v\na,24/01/05\nb,15/12/31\n", "'date_day_first' or 'date_year_first'"),
        ("k,v\na,15/03/55\nb,13/01/85\n", "--last-year 'v="),
        ("k,v\na,5-Mar-55\n", "--last-year 'v="),
        ('{"a": 1}\n{"a": 2, "SECRET": 3}\n', "Line 2 .* keys"),
        ('[{"a": "SECRET"}]', "Line 1 .* not a JSON object"),
        (CLEAN + "SECRET,1\n", "does not have 5 fields"),
        (CLEAN.partition("\n")[2], "--no-header"),
        (CLEAN.replace(",", "|"), "--separator"),
        (dates("01/02/2024", "02/01/2024", "05/12/2024"), "'opened' can be read two ways"),
        ('a,b\n"1,234",x\n', "'a' can be read two ways"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause_and_no_value(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause) as raised:
        read(tmp_path, content)
    assert "SECRET" not in str(raised.value)


def test_no_header(tmp_path):
    assert read(tmp_path, "1,a\n2,b\n", header=False) == {
        "column_1": [1, 2],
        "column_2": ["a", "b"],
    }


def test_one_odd_value_does_not_change_a_private_type(tmp_path):
    opened, ledger = (
        source(tmp_path, "n,m\n" + "5,1\n" * 3000 + "SECRET,1\n"),
        Ledger(Budget(1, 1e-5)),
    )
    assert opened.with_types(opened.table, ledger, {}).rows["n"].unique().to_pylist() == [5, None]
    assert ledger.accountant.spent > 0


def test_spaces_after_separators_and_a_row_of_units_are_not_data(tmp_path):
    assert read(tmp_path, "a, b\n1, x\n2, \n") == {"a": [1, 2], "b": ["x", None]}
    opened = source(tmp_path, "a,b\n(yen),\n1,x\n")
    assert (
        opened.with_types(
            opened.table, Ledger(Budget(1e4, 1e-5)), {"a": "integer", "b": "text"}
        ).count()
        == 1
    )


def test_times_of_day(tmp_path):
    found = read(tmp_path, "at\n931107 00:00:00\n2024-01-31T09:05:01\n2024/2/1 3:30 pm\n")["at"]
    assert list(map(str, found)) == [
        "1993-11-07 00:00:00",
        "2024-01-31 09:05:01",
        "2024-02-01 15:30:00",
    ]


def test_a_type_is_never_guessed_from_noise_alone(tmp_path):
    opened = source(tmp_path, "n\n" + "5\n" * 20)
    with pytest.raises(DataError, match="too small to find the type of 'n'"):
        opened.with_types(opened.table, Ledger(Budget(1, 1e-5)), {})


@pytest.mark.parametrize(
    "content",
    [
        'SECRET,a@example.com,"¥1,200,000",2024年1月5日\n顧客B,b@example.com,¥300,2023年12月31日\n',
        "SECRET,a@example.com\nb,b@example.com\n",
        "SECRET,▲300\nb,5\nc,6\n",
        "SECRET,令和6年1月5日\nb,R6.1.6\n",
        "SECRET,NA\nb,5\nc,6\n",
        "SECRET,Tokyo\nb,Osaka\nc,Tokyo\n",  # a cell comes again
        "SECRET,Tokyo\nb,Osaka\nc,Kyoto\n",  # no evidence either way
        "SECRET,unknown\nname,age\n" + "".join(f"n{n},{n}\n" for n in range(20)),
        "name,,,\nSECRET,1,2,3\nb,4,5,6\n",
    ],
)
def test_a_customer_never_becomes_the_header(tmp_path, content):
    with pytest.raises(DataError, match="--header") as raised:
        read(tmp_path, content)
    assert "SECRET" not in str(raised.value)


def test_a_header_stands_out_from_labels_that_repeat(tmp_path):
    assert read(tmp_path, "job\n" + "clerk\nnurse\n" * 2) == {"job": ["clerk", "nurse"] * 2}


def test_a_header_with_an_unnamed_first_column_is_not_a_title(tmp_path):
    found = read(tmp_path, ",city\na,Tokyo\nb,Osaka\n", header=True)
    assert found == {"column_1": ["a", "b"], "city": ["Tokyo", "Osaka"]}


def test_a_header_that_could_be_a_title_needs_the_lines_above_it_counted(tmp_path):
    content = ",,city\na,x,Tokyo\nb,y,Osaka\nc,z,Kyoto\n"
    with pytest.raises(DataError, match="--skip"):
        read(tmp_path, content, header=True)
    assert list(read(tmp_path, content, header=True, skip=0)) == ["column_1", "column_2", "city"]
    assert list(read(tmp_path, 'a,b,"c\n2023,2024\n1,2\n', header=True, skip=1)) == ["2023", "2024"]


def test_a_title_of_two_cells_is_left_out_and_the_user_is_told(tmp_path):
    content = "顧客一覧,,2024年3月末,\n支店,残高,件数,区分\n東京,100,1,a\n大阪,200,2,b\n"
    with pytest.warns(SynthlakeWarning, match="starts in row 2"):
        assert list(read(tmp_path, content)) == ["支店", "残高", "件数", "区分"]


def test_repeated_names_lose_no_column(tmp_path):
    found = read(tmp_path, "a,A,a.1,,column_4\n1,2,3,4,5\n")
    assert found == {"a": [1], "A.2": [2], "a.1": [3], "column_4.1": [4], "column_4": [5]}


def test_totals_are_left_out_or_kept_as_the_user_says(tmp_path):
    content = "支店,残高\n東京,100\n小計,100\n大阪,200\nTotal,300\n"
    assert read(tmp_path, content, totals=True) == {"支店": ["東京", "大阪"], "残高": [100, 200]}
    assert read(tmp_path, content, totals=False)["残高"] == [100, 100, 200, 300]
    assert read(tmp_path, "employer,job,n\nTotal,clerk,1\n")["employer"] == ["Total"]


@pytest.mark.parametrize("first", ["", "x,y,z\n"])
def test_with_no_header_the_first_row_changes_no_other(tmp_path, first):
    content = first + "s,,\n" * 190 + "x, y, z\n" * 300
    found = read(tmp_path, content, header=False)["column_2"]
    assert found[bool(first) :] == [None] * 190 + ["y"] * 300


def test_a_row_is_kept_though_its_chosen_columns_are_empty(tmp_path):
    opened = source(tmp_path, "a,b\n1,\n2,5\n")
    chosen = opened.with_types(
        opened.table.select(["b"]), Ledger(Budget(1, 1e-5)), {"b": "integer"}
    )
    assert chosen.rows.to_pydict() == {"b": [None, 5]}


def test_a_label_is_read_whatever_it_holds(tmp_path):
    labels = ["x" * 200_000, '5" pipe', "e\u0301", " é\0", "a\0b"]
    content = "n,label\n" + "".join(f"1,{label}\n" for label in labels)
    assert read(tmp_path, content)["label"] == [*labels[:2], "é", "é", "a\0b"]


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["△1,200,000", "▲300", "5,000,000"], {}, [-1_200_000, -300, 5_000_000]),
        (["▲1,200", "3,400", "▲ ¥5"], {}, [-1200, 3400, -5]),
        (["\\1,200", "\\300", "-\\5"], {"encoding": "cp932"}, [1200, 300, -5]),
        (["1,200円", "￥３，４００"], {}, [1200, 3400]),
        (["1.234", "12.500", "999"], {"types": {"v": "float_comma"}}, [1234, 12_500, 999]),
        (["1.234", "12.500", "0.5"], {}, [1.234, 12.5, 0.5]),
        (
            ["令和6年1月5日", "平成31年4月30日", "R6.1.5", "令和元年5月1日", "S64/01/07"],
            {},
            ["2024-01-05", "2019-04-30", "2024-01-05", "2019-05-01", "1989-01-07"],
        ),
        (
            ["24/01/05", "15/12/31"],
            {"types": {"v": "date_year_first"}},
            ["2024-01-05", "2015-12-31"],
        ),
        (["24/01/05", "99/12/31"], {}, ["2024-01-05", "1999-12-31"]),
        (
            ["15/03/55", "30/11/49", "13/01/05"],
            {"last_years": {"v": 2030}},
            ["1955-03-15", "1949-11-30", "2005-01-13"],
        ),
        (["15/03/55"], {"last_years": {"v": 2080}}, ["2055-03-15"]),
        (["Sept. 5, 2024", "5-Jan-24", "2023-02-29"], {}, ["2024-09-05", "2024-01-05", None]),
        (
            ["2999-12-31 00:00:00", "2024-01-01 12:00:00.1234567 am", "9999-12-31 0:00:00.000"],
            {},
            ["2999-12-31 00:00:00", "2024-01-01 00:00:00.123456", "9999-12-31 00:00:00"],
        ),
        (
            ["2024-01-01T09:00:00+09:00", "2024-01-01 00:00-0130", "0001-01-01T00:00Z"],
            {},
            ["2024-01-01 00:00:00+00:00", "2024-01-01 01:30:00+00:00", "0001-01-01 00:00:00+00:00"],
        ),
    ],
)
def test_amounts_and_dates_have_their_values(tmp_path, cells, settings, expected):
    content = "k,v\n" + "".join(f'r,"{cell}"\n' for cell in cells)
    found = read(tmp_path, content.encode(settings.get("encoding", "utf-8")), **settings)["v"]
    assert [str(value) if isinstance(value, dt.date) else value for value in found] == expected


def test_a_declared_date_still_needs_its_century_but_not_for_one_row(tmp_path):
    def typed(content):
        opened = source(tmp_path, content)
        return opened.with_types(
            opened.table, Ledger(Budget(1, 1e-5)), {"d": "date_day_first"}
        ).rows["d"]

    assert typed("d\n" + "15/03/24\n" * 3000 + "15/03/55\n").null_count == 1
    with pytest.raises(DataError, match="--last-year"):
        typed("d\n" + "15/03/55\n" * 3000)


def test_the_spellings_of_a_unit_are_one_customer(tmp_path):
    ids = ["900001", " 900001", "900001.0", "+900001", "0900001", "9.00001E+05", '"900,001"']
    others = ["900002", "12345678901234567890", "12345678901234567891", "12E3", "12000"]
    opened = source(tmp_path, "who,n\n" + "".join(f"{who},1\n" for who in ids + others))
    plan = Plan.of(checked(FitSettings, {"unit": "who", "max_rows_per_unit": 1}))
    assert plan.prepare(opened.table, plan.keys(), typed=False).count() == 1 + len(others)


def test_other_containers_read_like_the_clean_file(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ") == EXPECTED
    assert read(tmp_path, CLEAN.replace(",", "\t").encode("utf-16"), encoding="utf-16") == EXPECTED
    with zipfile.ZipFile(tmp_path / "made", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert read(tmp_path, (tmp_path / "made").read_bytes(), "table.zip") == EXPECTED
    rows = pa.table(EXPECTED).to_pylist()
    lines = "".join(json.dumps(row, default=str) + "\n" for row in rows)
    assert read(tmp_path, lines, "table.jsonl") == EXPECTED


@pytest.mark.parametrize(
    ("name", "cause"), [("t.xlsx", "as a workbook"), ("t.zip", "whole .zip"), ("t.gz", "whole .gz")]
)
def test_a_damaged_container_is_named(tmp_path, name, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-20], name)


def test_json_lines_with_keys_left_out_are_read_by_name(tmp_path):
    lines = '{"a": 9007199254740993, "b": 1.234}\n\n{"b": 12.5}\n'
    assert read(tmp_path, lines, names=["a", "b"]) == {"a": [2**53 + 1, None], "b": [1.234, 12.5]}


def test_a_workbook_reads_like_the_clean_file(tmp_path):
    def saved():
        book.save(tmp_path / "made")
        return (tmp_path / "made").read_bytes()

    book = openpyxl.Workbook()
    for row in [["Accounts"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        book.active.append(row)
    book.active["C6"] = "#DIV/0!"
    rates = book.create_sheet("Rates")
    assert read(tmp_path, saved(), "table.XLSX") == EXPECTED
    rates.append(["rate"]), rates.append([1.234])
    with pytest.raises(DataError, match=r"--sheet.*Sheet, Rates"):
        read(tmp_path, saved(), "table.xlsx")
    assert read(tmp_path, saved(), "table.xlsx", sheet="Rates") == {"rate": [1.234]}


def test_the_flags_that_messages_name_settle_a_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\nk,v,born\n" + "x,1.234,15/03/55\n" * 20 + "Total,24.680,\n")
    flags = [
        "--skip",
        "1",
        "--totals",
        "--type",
        "v=float_comma",
        "--last-year",
        "born=2030",
        "--quiet",
    ]
    found = cli.run(["inspect", "--source", str(path), *flags])
    assert found["born "].startswith("date32") and found["v "].startswith("double")
    with pytest.raises(ConfigError, match="Did you mean 'born'"):
        cli.run(["inspect", "--source", str(path), *flags, "--type", "borne=date"])


def test_spark_reads_each_row_of_a_file_by_itself(spark, tmp_path):
    def opened(path, condition=None):
        return open_source(
            Session(), str(path), CsvSettings(), seeded_keys(0), condition
        ).typed_like(None)

    who = pa.array([b"7", b" 7", b"+07.0", b"\xff", b"8"]).view(pa.string())
    rows = pa.table({"who": who, "n": [1, 0, 2, 4, 5], "x": [0.0, -0.0, None, float("nan"), 1]})
    parquet.write_table(rows, path := tmp_path / "src[2024] {a,b}.parquet")
    table = opened(path)
    assert table.local().rows["who"][3].as_py() == "\ufffd"
    for engine in (table, table.local()):
        assert [engine.in_units(unit, 1, seeded_keys(0)).count() for unit in ("who", "x")] == [3, 3]

    (text := tmp_path / "t.csv").write_text("n,code\n1,5\n0,5\n2,x\n")
    assert opened(path, "4 / n >= 1").count() == 3
    assert opened(text, "4 / n >= 1 AND CAST(code AS INT) = 5").count() == 1
    assert spark.conf.get("spark.sql.ansi.enabled") == "true"

    parquet.write_to_dataset(rows.select(["n", "x"]), tmp_path / "parts", partition_cols=["n"])
    assert opened(tmp_path / "parts").schema.field("n").type == pa.string()
