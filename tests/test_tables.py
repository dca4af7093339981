import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from kineplan import InputError
from kineplan.outputs import write_table
from kineplan.tables import match_keys, parse_period, parse_time, read_table, read_toml, reading

COLUMNS = ["time", ("link", "link_id"), "count"]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def probes(source):
    table = read_table(source, COLUMNS)
    return list(zip(table.times("time"), table.text(COLUMNS[1]), table.numbers("count"), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "time,link,count\n08:00:00,Straße,1.5\n25:30:00,007,1200\n",
        "\ufefftime;link;count\r\n8:00;Straße;1,5\r\n25:30;007;1.200\r\n",
        "time\tlink\tcount\r8 am\tStraße\t1.5\r25h30\t007\t1,200",
        "sep=;\nCars, May;\n;;\n Tíme ;Link ID;COUNT;\n28800;Straße;1,5;;\n;;\n \n91800;007;1\xa0200;;\n",
        '"count", "time", "link"\n"1,5", "8:00:00 AM", "Straße",\n1.2e3, 1530 min, 007 ,\n\n',
        "time|link|count|note\n8 h|Straße|+1.50\n25.5h|007|1'200|wet\n",
    ],
)
def test_forms_of_one_table_agree(saved, text):
    assert probes(saved(text)) == [(28800, "Straße", 1.5), (91800, "007", 1200)]


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed(tmp_path, suffix):
    with xopen(tmp_path / f"t.csv.{suffix}", "wt", threads=0) as file:
        file.write("time,link,count\n60,a,2\n")
    assert probes(tmp_path / f"t.csv.{suffix}") == [(60, "a", 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time;link;count\n8:00;a;1.234\n", "line 2: count '1.234' could have a decimal or a thousands"),
        ('time,link,count\n8:00,a,"1,234"\n', "line 2: count '1,234' could have a decimal or a thousands"),
        ("Title\n\ntime,link,count\n\n8:00,a,many\n", "line 5: count 'many' is not a number"),
        ('time,link,count\n8:00,"a\nb",1\n8:00,a,inf\n', "line 4: count 'inf' is not a number"),
        ("time,link,count\n8:00,a,1_0\n", "line 2: count '1_0' is not a number"),
        ("time,link,count\n8:00,a,\n", "line 2: count '' is not a number"),
        ("time,link,count\n8:00,,1\n", "line 2: link '' is empty"),
        ("time,link,count\n8:00,a,1,5\n", "line 2: the row has more cells"),
        ("time,link,count\n8:00,a,1\n8:00,a,1,5,6\n", "line 3: the row has more cells"),
        ('time,link,count\n8:00,a,1\n8:00,"a,1\n', "line 3: a quote is never closed"),
        ("time,link,count\n8.30,a,1\n", "line 2: time '8.30' could be hours or seconds"),
        ("time,link,count\n0830,a,1\n", "could be hours and minutes or seconds"),
        ("time,link,count\n8:00,a,1\n830,a,1\n", "line 3: time '830' could be hours and minutes"),
        ("time,link,count\n8:75,a,1\n", "line 2: time '8:75' is no time"),
        ("time,link,count\n1900-01-01 01:00,a,1\n", "is no time"),
        ("time,road,count\n8:00,a,1\n", "no column is named link or link_id. The header has 'time', 'road'"),
        ("time,link,count,count\n8:00,a,1,2\n", "2 columns are named 'count'"),
        ("", "The header has nothing"),
        ("time,link,count\n8:00,é,1\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("time,link,count\n".encode("utf-16-le"), "line 1: this is not UTF-8"),
        (gzip.compress(b"time,link,count\n" * 99)[:-12], "cut short"),
        ("time,link,count" + ",x" * 10_000, "limit of 10,000 columns"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_name_the_place_and_cause(saved, content, message):
    with pytest.raises(InputError, match=r"table\.csv") as error:
        probes(saved(content))
    assert message in str(error.value)


def test_size_limit_counts_what_an_archive_unpacks_to(saved, monkeypatch):
    monkeypatch.setattr(reading, "MAX_TABLE_BYTES", 1_000_000)
    with pytest.raises(InputError, match="limit of 1 MB"):
        probes(saved(gzip.compress(b"0" * 2_000_000), "t.csv.gz"))


def test_other_columns_settle_the_decimal_mark(saved):
    assert read_table(saved("a;b\n1,234;0,5\n"), ["a"]).numbers("a") == [1.234]
    assert read_table(saved("a;b\n1,234;0.5\n"), ["a"]).numbers("a") == [1234]
    assert read_table(saved("a,b\n1.234,1\n"), ["a"]).numbers("a") == [1.234]


def test_columns_that_differ_in_case_and_have_gaps(saved):
    table = read_table(saved("Time,A,a\n0.5,1,NA\n1,,−2\n"), ["time"])
    assert table.names == ["Time", "A", "a"]
    np.testing.assert_equal(table.numbers("A", missing=True), [1, np.nan])
    np.testing.assert_equal(table.numbers("a", missing=True), [np.nan, -2])


def test_plain_numbers_are_seconds_if_one_is_no_clock_time(saved):
    table = read_table(saved("time\n600\n660\n720\n"), ["time"])
    assert table.times("time").tolist() == table.numbers("time").tolist() == [600, 660, 720]


def test_optional_text_knows_missing_values(saved):
    table = read_table(saved("id,use\nNaN,NaN\n2,NULL\n3,none\n"), ["id"])
    assert table.text("use", missing=True).tolist() == ["", "", "none"]
    assert table.text("id")[0] == "NaN"


def test_a_long_row_below_the_header_is_read(saved):
    assert probes(saved(f'time,link,count,shape\n60,e\u0301,2,"{"1 2," * 40_000}"\n')) == [(60, "é", 2)]


def test_a_long_line_of_decimals_is_not_a_deep_key(saved):
    assert read_toml(saved("a = [\n" + "0.5, " * 99 + "\n]", "p.toml")) == {"a": [0.5] * 99}


def test_header_alone_is_an_empty_table(saved):
    assert probes(saved("time,link,count\n")) == []


def test_faults_can_be_collected(saved):
    faults = []
    table = read_table(saved("a,b\nx,maybe\n-1,YES\ny,\n"), ["a"], report=faults.append)
    table.numbers("a", minimum=0)
    assert table.flags("b", default=False).tolist() == [False, True, False]
    assert [fault.split("csv, ", 1)[1][:13] for fault in faults] == [
        "line 2: a 'x'",
        "line 3: a '-1",
        "line 2: b 'ma",
    ]
    assert "1 more like it" in faults[0]


def test_data_frames_read_like_files():
    frame = pd.DataFrame({"Time": ["8:00", 660], "link_id": [7.0, 8.0], "count": [1.234, 2]})
    assert probes(frame.set_index("link_id")) == [(28800, "7", 1.234), (660, "8", 2)]
    with pytest.raises(InputError, match="table, row 1: count '' is not a number"):
        probes(frame.assign(count=[1, None]))


@given(
    st.lists(st.tuples(st.text('=+-@a1,;"é', min_size=1), st.floats(-1e15, 1e15)), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_what_we_write_reads_back(tmp_path_factory, rows, separator):
    frame = pd.DataFrame([*rows, ("last", 0.5)], columns=["id", "value"])
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(frame, path, separator=separator)
    table = read_table(path, ["id", "value"])
    assert table.text("id").tolist() == frame["id"].tolist()
    assert table.numbers("value").tolist() == frame["value"].tolist()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("12:05 am", 300), ("12 PM", 43200), ("1:00:30,5 p.m.", 46830.5), ("13 pm", np.nan), ("8", np.nan)],
)
def test_time_spellings(text, seconds):
    np.testing.assert_equal(parse_time(text), seconds)


def test_toml_as_windows_saves_it(saved):
    content = read_toml(saved('\ufeffName = "é"\r\n\r\n"Time Step" = 0.5\r\n', "p.toml"))
    assert match_keys(content, ["name", "time_step"], "p.toml") == {"name": "é", "time_step": 0.5}
    with pytest.raises(InputError, match=r"'Name' is unknown\. Use one of: title"):
        match_keys(content, ["title"], "p.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = 0,5\n", "line 2.*b = 0,5\n.*decimal point"),
        ("a = " + "[" * 40 + "]" * 40, "nested deeper"),
        ("a = " + "[" * 5000, "nested deeper"),
        ("a." * 100_000 + "a = 1", "nested deeper"),
    ],
    ids=["comma", "deep", "deeper", "dotted"],
)
def test_toml_faults(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_toml(saved(text, "p.toml"))


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("07:00-10:30", (7, 10.5)),
        ("7–10", (7, 10)),
        ("4 pm to 7 PM", (16, 19)),
        ("10-2pm", (10, 14)),
        ("12-2pm", (12, 14)),
        ("16:00-7pm", (16, 19)),
        ("4am-7pm", (4, 19)),
        ("4-7pm", (np.nan, 19)),
        ("4:30-7:00 p.m.", (np.nan, 19)),
        ("700-900", (np.nan, np.nan)),
        ("7-8-9", (np.nan, np.nan)),
    ],
)
def test_a_period_is_read_unless_it_could_mean_two_things(text, hours):
    np.testing.assert_equal(parse_period(text, bare_hours=True), 3600 * np.array(hours))
