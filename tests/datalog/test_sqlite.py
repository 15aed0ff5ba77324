"""Relations in SQLite databases."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dfx import datalog
from dfx._errors import DfxError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sql(script="", query="SELECT 1", path="r.sqlite"):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
        return database.execute(query).fetchall()


def read(parameters=""):
    return datalog.parse(f".decl r(name: symbol, n: number) .input r(IO=sqlite{parameters})").run()["r"]


def test_a_view_with_values_of_any_storage_class():
    values = "('a', 1, 0), (7, '2', 0), (NULL, 3.0, 0), (x'ff', 4, 0)"
    sql(f"CREATE TABLE t(x, y, z); INSERT INTO t VALUES {values}; CREATE VIEW v AS SELECT * FROM t", path="a?b#.db")
    assert read(', dbname="a?b#.db", name="v"') == [("", 3), ("7", 2), ("a", 1), ("\udcff", 4)]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE other(x)", "no such table: r"),
        ("CREATE TABLE r(x)", "has 1 column"),
        ("CREATE TABLE r(n, name)", "not the declared order"),
        ("CREATE TABLE r(a, b); INSERT INTO r VALUES ('a', 1.5)", "column `n`: expected a 32-bit number, found 1.5"),
        ("CREATE TABLE r(a, b); INSERT INTO r VALUES ('a', NULL)", "column `n`"),
        ("CREATE TABLE r(a, b); INSERT INTO r VALUES ('a', 4294967296)", "column `n`"),
    ],
)
def test_a_table_that_does_not_fit(script, message):
    sql(script)
    with pytest.raises(DfxError, match=f"r.sqlite: error: .*{message}"):
        read()


def test_a_missing_database_is_not_created():
    with pytest.raises(DfxError, match="No such file"):
        read()
    assert not Path("r.sqlite").exists()


def test_an_output_replaces_only_its_table_and_names_stay_text():
    sql("CREATE TABLE keep(x); INSERT INTO keep VALUES (1)")
    parameters = r'IO=sqlite, filename="r.sqlite", name="x\"; DROP TABLE keep; --"'
    rules = datalog.parse(f".decl r(select: symbol, big: unsigned) .output r({parameters})", word_size=64)
    for rows in ([("old", 0)], [("'); --", 2**64 - 1), ("007", 1)]):
        rules.run({"r": rows}).write()
    assert sql(query='SELECT "select", big FROM "x""; DROP TABLE keep; --"') == [("'); --", str(2**64 - 1)), ("007", 1)]
    assert sql(query="SELECT * FROM keep") == [(1,)]


def test_a_failed_output_loses_nothing():
    faulty = datalog.parse(".decl r(x: number, X: number) .output r(IO=sqlite)").run()
    with pytest.raises(DfxError, match="duplicate column"):
        faulty.write()
    assert not Path("r.sqlite").exists()
    sql("CREATE TABLE r(x); INSERT INTO r VALUES (1)")
    with pytest.raises(DfxError, match="duplicate column"):
        faulty.write()
    with pytest.raises(DfxError, match="already exists"):
        datalog.parse('.decl R(x: number) .output R(IO=sqlite, filename="r.sqlite")').run().write()
    assert sql(query="SELECT * FROM r") == [(1,)]


def test_a_file_that_is_no_database_stays():
    Path("r.sqlite").write_text("notes " * 100)
    with pytest.raises(DfxError, match="not a database"):
        datalog.parse(".decl r(x: number) .output r(IO=sqlite)").run().write()
    assert Path("r.sqlite").read_text() == "notes " * 100
