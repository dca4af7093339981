import csv
import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan import InputError
from kineplan.outputs import output_folder, write_summary, write_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX locks, links and limits")
WRITER = "import os, sys; from kineplan.outputs import output_folder\nwith output_folder(sys.argv[1]) as s:\n"


def contents(folder):
    files = (file for file in folder.iterdir() if not file.name.startswith(".kineplan-"))
    return {file.name: file.is_file() and file.read_bytes() for file in files}


def write(folder, *names, inputs=(), then=lambda: None):
    with output_folder(folder, inputs=inputs) as scratch:
        for name in names:
            (scratch / name).write_text("new")
        then()


@pytest.fixture
def earlier(tmp_path):
    """A folder with the file "a" of an earlier run, and the user's "b"."""
    with output_folder(tmp_path) as scratch:
        (scratch / "a").write_text("old")
    (tmp_path / "b").write_text("old")
    return contents(tmp_path)


def test_files_appear_at_the_end_and_others_stay(tmp_path, earlier):
    with output_folder(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        assert (tmp_path / "a").read_text() == "old"
    assert contents(tmp_path) == {"a": b"new", "b": b"old"}


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_midway_changes_nothing(tmp_path, earlier, error):
    def fail():
        raise error

    with pytest.raises(error):
        write(tmp_path, "a", "c", then=fail)
    assert contents(tmp_path) == earlier


@posix
def test_a_full_disk_leaves_the_earlier_run_whole(tmp_path, cli):
    """A limit on the size of files makes the system refuse writes, as a full disk does."""
    assert cli("simulate", "--out", tmp_path).status == 0
    before = contents(tmp_path)
    for room in (2000, max(map(len, before.values())) // 2):
        limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
        command = [sys.executable, "-B", "-c", f"{limit}; from kineplan.cli import main; main()"]
        options = ["simulate", "--jitter", "5", "--out", tmp_path]
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        assert done.returncode == 2
        assert "File too large" in done.stderr
        assert "Traceback" not in done.stderr
        assert contents(tmp_path) == before


@pytest.mark.parametrize("link", [None, pytest.param("symlink_to", marks=posix), "hardlink_to"])
def test_an_input_is_never_replaced_under_any_name(tmp_path, earlier, link):
    source = tmp_path / ("other" if link else "b")
    if link:
        getattr(source, link)(tmp_path / "b")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is an input of this run"):
        write(tmp_path, "a", "b", inputs=iter([source]))
    assert contents(tmp_path) == before


def test_a_folder_in_the_way_changes_nothing(tmp_path, earlier):
    (tmp_path / "c").mkdir()
    with pytest.raises(InputError, match="c is a folder"):
        write(tmp_path, "a", "c")
    assert contents(tmp_path) == earlier | {"c": False}


@posix
def test_killed_runs_leave_no_pile_of_scratch_folders(tmp_path, earlier):
    for _ in range(3):
        script = WRITER + "    (s / 'a').write_text('half'); os.kill(os.getpid(), 9)"
        assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
        (left,) = tmp_path.glob(".partial-*")
    write(tmp_path, inputs=[left / "a"])
    assert (left / "a").read_text() == "half"
    write(tmp_path, "a")
    assert contents(tmp_path) == earlier | {"a": b"new"}


def test_a_run_that_is_still_writing_keeps_its_scratch_folder(tmp_path):
    write(tmp_path, "a", then=lambda: write(tmp_path, "b"))
    assert contents(tmp_path) == {"a": b"new"}  # The run that ends last has the folder.


def rows(path, separator=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text_and_numbers_and_ids_are_unchanged(tmp_path, dtype):
    formulas = ["=A1", "@SUM(A1)", "+A1", "-A1", "-1+A1", "\t=1", "\r=1", '=T("a,b")']
    plain = ["-102_215", "-1.5", "+49", "-", "a=b", "007", "Straße", "a\nb"]
    for text in formulas + plain:
        table = pd.DataFrame({"=id": pd.Series(["x", text, None], dtype=dtype), "n": [-1, -2, -3]})
        write_table(table, tmp_path / "t.csv")
        safe = "'" * (text in formulas) + text
        assert rows(tmp_path / "t.csv") == [["'=id", "n"], ["x", "-1"], [safe, "-2"], ["", "-3"]]


@given(st.lists(st.text('ab ;,"\n\ré'), min_size=1), st.sampled_from(",;"))
def test_text_reads_back(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_table(pd.DataFrame({"t": texts}), path, separator=separator)
    assert rows(path, separator)[1:] == [["'" * text.startswith("\r") + text] for text in texts]


@pytest.mark.parametrize("size", [0, 1, 20_000])
def test_the_text_is_that_of_pandas_whole_or_in_blocks(tmp_path, size):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "float": random.normal(size=size) * 10.0 ** random.integers(-20, 20, size),
            "gaps": random.choice([np.nan, np.inf, 1.0, 0.1], size),
            "single": random.random(size, np.float32),
            "int": random.integers(-(2**62), 2**62, size),
            "flag": random.random(size) < 0.5,
            "nullable": pd.array(random.choice([None, 1, 2], size), "Int64"),
            "mixed": random.choice(np.array([None, 1, 1.0, True, "a;b"], object), size),
            7: np.nan,
        }
    )
    for blocks in (table, [table[:5], table[5:]]):
        write_table(blocks, tmp_path / "t.csv.gz", separator=";")
        written = gzip.decompress((tmp_path / "t.csv.gz").read_bytes()).decode()
        assert written.split("\n") == table.to_csv(sep=";", index=False, lineterminator="\n").split("\n")


def test_a_summary_is_strict_json_with_versions(tmp_path):
    write_summary({"mean": np.nan, "counts": np.arange(2)}, tmp_path / "summary.json")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["format_version"], summary["mean"], summary["counts"]) == (1, None, [0, 1])
