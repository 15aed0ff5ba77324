"""Rule and fact files as people have them, through the command."""

import argparse
import codecs
import gzip
import json
import math

import pytest

from dfx import datalog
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
        (b"ab\0\t1\n", "", b"ab\0\t1\n"),
        (b"caf\xe9\t1\n", "", b"caf\xe9\t1\n"),
        (b" a \t +01 \nb\t0x10\textra\n", "", b" a \t1\nb\t16\n"),
        (b"name,n\n[a,b],1\n", '(delimiter=",", headers=true)', b"[a,b]\t1\n"),
        (b"1\tx\ta\n", '(columns="2:0")', b"a\t1\n"),
        (b'"a,""b""",1\nc,"2"', "(rfc4180=true)", b'a,"b"\t1\nc\t2\n'),
        (b'"a\r\n\r\nb",1\r\n"c\rd",2\r\n', "(rfc4180=true)", b"a\r\n\r\nb\t1\nc\rd\t2\n"),
        (b'"a"\t1\n', "", b'"a"\t1\n'),
        (b'"a",1\n', '(delimiter=",", rfc4180=false)', b'"a"\t1\n'),
        (gzip.compress(b"a\t1\r\n", mtime=0), "", b"a\t1\n"),
        (b'[["a", 1], {"n": 2.0, "name": "\\u00e9"}]', '(IO=jsonfile, filename="r.facts")', "a\t1\né\t2\n".encode()),
    ],
)
@pytest.mark.filterwarnings("error")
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
        (gzip.compress(b"a\t1\n", mtime=0)[:-5], "cannot decompress"),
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


def read_pairs(folder, facts, parameters):
    (folder / "r.facts").write_text(facts)
    return datalog.parse(f".decl r(name: symbol, boss: symbol) .input r({parameters})").run()["r"]


@pytest.mark.parametrize(
    ("facts", "delimiter", "message"),
    [
        ('x,y\n"Smith, J",ann\n', ",", 'r.facts:2:1: error: the quoted field "Smith, J" would be split at ","'),
        ('ann;"a ""b"";c"', ";", "r.facts:1:5: .* would be split"),
        ('ann,"two\nlines,"\n', ",", "r.facts:1:5: .* would be split"),
        ('"a\tb"\tann\n', "\\t", "r.facts:1:1: .* would be split"),
    ],
)
def test_a_quoted_field_that_would_be_split_is_an_error(folder, facts, delimiter, message):
    with pytest.raises(DfxError, match=f"{message}.*rfc4180=true"):
        read_pairs(folder, facts, f'delimiter="{delimiter}"')
    rows = read_pairs(folder, facts, f'delimiter="{delimiter}", rfc4180=false')
    assert rows == sorted(tuple(line.split(delimiter.replace("\\t", "\t"))[:2]) for line in facts.splitlines())


@pytest.mark.parametrize(
    ("facts", "delimiter", "row"),
    [
        ('"\t"\n', "\\t", ('"', '"')),
        ('a,b,"not, read"\n', ",", ("a", "b")),
        ('[1,"a,b",2],c\n', ",", ('[1,"a,b",2]', "c")),
    ],
)
def test_quotes_that_lose_nothing_are_data(folder, facts, delimiter, row):
    assert read_pairs(folder, facts, f'delimiter="{delimiter}"') == [row]


def test_a_field_that_keeps_its_quotes_gets_a_warning(folder):
    with pytest.warns(UserWarning, match='r.facts:1:3: the quoted field "ann" keeps its quotes.*rfc4180=true'):
        assert read_pairs(folder, 'x;"ann"\n', 'delimiter=";"') == [("x", '"ann"')]


@pytest.mark.parametrize(
    ("header", "numbers"), [("boss,name", "1:0"), ('"Boss", Name', "1:0"), ("id,name,boss", "1:2")]
)
def test_a_header_with_the_columns_in_another_order_is_an_error(folder, header, numbers):
    facts, parameters = f"{header}\n0,1,2\n", "headers=true, rfc4180=true"
    with pytest.raises(DfxError, match=f'r.facts:1:1: error: the header .*columns="{numbers}"'):
        read_pairs(folder, facts, parameters)
    assert read_pairs(folder, facts, f'{parameters}, columns="{numbers}"') == [tuple(numbers.split(":"))]
    assert read_pairs(folder, facts, f'{parameters}, columns="0:1"') == [("0", "1")]


EVERY_TYPE = """
.type List = [head: symbol, tail: List] .type Tree = Leaf {} | Fork {left: Tree, weight: float, names: List}
.type Boxed = [tree: Tree] .decl r(text: symbol, n: unsigned, x: float, list: List, tree: Tree, boxed: Boxed)
"""
AWKWARD = ['say "hi"', 'back\\"slash\\', "a,b]), c", " two\r\nlines\n", "", "nil", "caf\udce9", "100%s"]


@pytest.mark.parametrize(
    "parameters",
    [
        "rfc4180=true",
        'rfc4180=true, delimiter="%;", headers=true, compress=true',
        "IO=jsonfile",
        "IO=sqlite",
        "IO=jsonfile, format=object",
    ],
)
def test_what_is_written_reads_back(parameters):
    tree = datalog.Branch("Fork", (datalog.Branch("Leaf"), 0.5, (AWKWARD[1], None)))
    numbers = [1e-3, -1e20, math.inf, math.nan] * 2
    rows = [(text, 2**32 - 1, x, (text, ("z", None)), tree, (tree,)) for text, x in zip(AWKWARD, numbers, strict=True)]
    written = datalog.parse(f'{EVERY_TYPE} .output r(filename="r.data", {parameters})').run({"r": rows})
    written.write()
    assert datalog.parse(f'{EVERY_TYPE} .input r(filename="r.data", {parameters})').run()["r"] == written["r"]
    assert len(written["r"]) == len(rows)


def test_souffles_spelling_of_every_type(folder):
    fact = 'r("a\\"", 1, 0.1, ["x", nil], $Fork($Leaf(), 2, nil), [$Leaf()]).'
    outputs = '.output r .output r(compress=true) .output r(IO=jsonfile) .output r(filename="q", rfc4180=true)'
    datalog.parse(EVERY_TYPE + fact + outputs).run().write()
    plain = b'a"\t1\t0.100000001\t[x, nil]\t$Fork($Leaf, 2, nil)\t[$Leaf]\n'
    assert (folder / "r.csv").read_bytes() == gzip.decompress((folder / "r.csv.gz").read_bytes()) == plain
    assert (folder / "q").read_text() == '"a""",1,0.100000001,"[""x"", nil]","$Fork($Leaf, 2, nil)","[$Leaf]"\n'
    assert json.loads((folder / "r.json").read_text()) == [
        ['a"', 1, 0.1, ["x", None], "$Fork($Leaf, 2, nil)", ["$Leaf"]]
    ]
    (folder / "r.facts").write_bytes(plain)
    assert datalog.parse(EVERY_TYPE + ".input r").run()["r"] == datalog.parse(EVERY_TYPE + fact).run()["r"]


@pytest.mark.parametrize(
    ("parameters", "facts", "message"),
    [
        ("", "1_0\tnil", 'r.facts:1:1: error: column `x` takes a 32-bit float, not "1_0"'),
        ("", "1e39\tnil", "32-bit float"),
        ("", "1\t[1, nil", "r.facts:1:3: .*expected `]` at character 8"),
        ("", "1\t[1, nil]]", "more follows"),
        ("", "1\t[a, nil]", "expected a 32-bit number, found 'a'"),
        ("IO=jsonfile", "[[1, null],\n[", "r.facts:2:2: error: this is not JSON"),
        ("IO=jsonfile", "{}", "a JSON list of rows"),
        ("IO=jsonfile", "[[1]]", "row 1 must be a list of 2"),
        ("IO=jsonfile", "[[1, null], [1, [0.5, null]]]", "row 2, column `l`: expected a 32-bit number, found 0.5"),
        ("IO=jsonfile", "[" * 100_000, "cannot read the JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_floats_records_and_json(folder, parameters, facts, message):
    (folder / "r.facts").write_text(facts)
    parameters = ", ".join(filter(None, ['filename="r.facts"', parameters]))
    with pytest.raises(DfxError, match=message):
        datalog.parse(f".type L = [n: number, rest: L] .decl r(x: float, l: L) .input r({parameters})").run()["r"]


def test_a_faulty_input_is_an_error_even_if_no_rule_gets_to_it():
    with pytest.raises(DfxError, match=r"b\.facts"):
        datalog.parse(".decl a, b, r(x: number) .input b .output r r(x) :- a(x), b(x).").run()


def test_pragmas_give_the_default_folders(folder):
    (folder / "in").mkdir()
    (folder / "in/r.facts").write_text("a\t1\n")
    (folder / "rules.dl").write_text('.pragma "fact-dir" "in" .pragma "output-dir" "out"\n' + RULES.format(""), "utf-8")
    command()
    assert (folder / "out/r.csv").read_text() == "a\t1\n"


def test_a_folder_that_the_first_release_exported_still_reads(folder):
    (folder / "relations.dl").write_text(
        ".type Value <: symbol\n\n.decl plain(value: Value, min_: number)\n.input plain\n"
        '\n.decl quoted(a: symbol, n: number)\n.input quoted(rfc4180=true, delimiter="\\t")\n\n.decl z()\n.input z\n'
    )
    (folder / "plain.facts").write_bytes(b'"a"\t9223372036854775807\n@main %0\t-1\n')
    (folder / "quoted.facts").write_bytes(b'""\t1\n"b\\""c"\t2\n"back\\"\t3\n"cr\rx"\t4\n"nl\nx"\t5\n"t\t""q"""\t6\n')
    (folder / "z.facts").write_bytes(b"()\n")
    results = datalog.load("relations.dl", word_size=64).run()
    assert results["plain"] == [('"a"', 2**63 - 1), ("@main %0", -1)]
    assert results["quoted"] == [("", 1), ('b\\"c', 2), ("back\\", 3), ("cr\rx", 4), ("nl\nx", 5), ('t\t"q"', 6)]
    assert results["z"] == [()]
