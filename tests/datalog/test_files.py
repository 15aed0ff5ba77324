"""Rule and fact files as people have them, through the command."""

import argparse
import codecs

import pytest

from dfx._errors import DfxError
from dfx.cli import _datalog

RULES = ".decl r(name: symbol, n: number) // café\n.input r{}\n.output r\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def command(*words):
    parser = argparse.ArgumentParser()
    _datalog.configure(parser)
    assert _datalog.run(parser.parse_args(["rules.dl", *words])) == 0


def copy(folder, facts, parameters=""):
    (folder / "rules.dl").write_bytes(RULES.format(parameters).encode())
    (folder / "r.facts").write_bytes(facts)
    command("-D", "new/out")
    return (folder / "new/out/r.csv").read_bytes()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_line_ends_and_encodings(folder, line_end, encoding):
    (folder / "rules.dl").write_bytes(RULES.format("").replace("\n", line_end).encode(encoding))
    (folder / "r.facts").write_bytes("b\t2\né x\t-1\n".replace("\n", line_end).encode(encoding))
    command()
    assert (folder / "r.csv").read_bytes() == "b\t2\né x\t-1\n".encode()


@pytest.mark.parametrize(
    ("facts", "parameters", "written"),
    [
        (b"", "", b""),
        (codecs.BOM_UTF8, "", b""),
        (b"a\t1\n\n\t\na\t1", "", b"a\t1\n"),
        (b"caf\xe9\t1\n", "", b"caf\xe9\t1\n"),
        (b" a \t +01 \nb\t0x10\textra\n", "", b" a \t1\nb\t16\n"),
        (b"name,n\n[a,b],1\n", '(delimiter=",", headers=true)', b"[a,b]\t1\n"),
        (b"1\tx\ta\n", '(columns="2:0")', b"a\t1\n"),
        (b'"a,""b""",1\nc,"2"', "(rfc4180=true)", b'a,"b"\t1\nc\t2\n'),
    ],
)
def test_fact_file(folder, facts, parameters, written):
    assert copy(folder, facts, parameters) == written


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        (b"a\t1\nbb\t1_0\n", 'r.facts:2:4: error: column `n` takes a 32-bit number, not "1_0"'),
        (b"a\t2147483648\n", "r.facts:1:3: .*32-bit"),
        (b"name\tn\n", "headers=true"),
        (b'"a"\t"1"\n', "rfc4180=true"),
        (b"a,1\n", 'r.facts:1:1: .*found 1.*delimiter=","'),
    ],
)
def test_bad_facts_leave_the_old_output(folder, facts, message):
    copy(folder, b"old\t1\n")
    with pytest.raises(DfxError, match=message):
        copy(folder, facts)
    assert (folder / "new/out/r.csv").read_bytes() == b"old\t1\n"


def test_missing_facts_and_unwritable_output(folder):
    (folder / "rules.dl").write_text(RULES.format(""), "utf-8")
    with pytest.raises(DfxError, match=r"r\.facts: error: cannot read"):
        command()
    (folder / "r.facts").touch()
    with pytest.raises(DfxError, match="cannot create the directory"):
        command("-D", "r.facts")


def test_standard_output(folder, capsys):
    (folder / "rules.dl").write_text(".decl r(n: number)\nr(10). r(9).\n.output r .printsize r")
    command("-D", "-", "--explain", "r(9)")
    bar = "=" * 15
    assert capsys.readouterr().out == f"{'-' * 15}\nr\nn\n{bar}\n9\n10\n{bar}\nr\t2\nr(9)  [rules.dl:2:8]\n"


def test_output_parameters(folder):
    (folder / "rules.dl").write_text(
        '.decl r(a: symbol, n: number) r("x", 1). .decl yes() yes(). .output yes '
        '.output r(filename="r.txt", headers=true, rfc4180=true)'
    )
    command()
    assert (folder / "r.txt").read_text() == 'a,n\n"x",1\n'
    assert (folder / "yes.csv").read_text() == "()\n"


def test_includes(folder):
    (folder / "lib").mkdir()
    (folder / "lib/a.dl").write_text('#include "b.dl"\nr(1).')
    (folder / "lib/b.dl").write_text(".once\n.decl r(n: number)")
    (folder / "rules.dl").write_text('.include "lib/a.dl"\n.include "lib/b.dl"\n.output r')
    command()
    assert (folder / "r.csv").read_text() == "1\n"
    (folder / "lib/b.dl").write_text('\n#include "a.dl"')
    with pytest.raises(DfxError, match=r"lib/b\.dl:2:1: error: includes nest"):
        command()
