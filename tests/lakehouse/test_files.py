import datetime as dt
import gzip

import pytest

from synthlake.config import CsvSettings
from synthlake.engines.tables import seeded_keys
from synthlake.errors import DataError
from synthlake.lakehouse.sources import open_source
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
    return open_source(str(path), CsvSettings(**settings), seeded_keys(0))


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
        (CLEAN.encode("utf-16"), "--encoding"),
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
    opened, ledger = source(tmp_path, "n,m\n" + "5,1\n" * 3000 + "SECRET,1\n"), Ledger(1, 1e-5)
    assert opened.with_types(opened.table, ledger, {}).rows["n"].unique().to_pylist() == [5, None]
    assert ledger.spent > 0


def test_spaces_after_separators_and_a_row_of_units_are_not_data(tmp_path):
    assert read(tmp_path, "a, b\n1, x\n2, \n") == {"a": [1, 2], "b": ["x", None]}
    opened = source(tmp_path, "a,b\n(yen),\n1,x\n")
    assert (
        opened.with_types(opened.table, Ledger(1e4, 1e-5), {"a": "integer", "b": "text"}).count()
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
        opened.with_types(opened.table, Ledger(1, 1e-5), {})
