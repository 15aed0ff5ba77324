import json

from dfx.cli import main

PROGRAM = """func.func @f(%c: i1) {
  cf.br ^loop
^loop:
  scf.if %c {
    %maybe = arith.constant 0 : i8
  }
  cf.cond_br %c, ^loop, ^end
^dead:
  %never = arith.constant 0 : i8
  cf.br ^end
^end:
  %last = arith.constant 0 : i8
  return
}
"""


def output(tmp_path, capsys, *arguments):
    path = tmp_path / "f.mlir"
    path.write_text(PROGRAM)
    assert main([str(path) if argument == "FILE" else argument for argument in arguments]) == 0
    return capsys.readouterr().out


def test_analyze(tmp_path, capsys):
    rows = json.loads(output(tmp_path, capsys, "analyze", "dominance", "FILE", "--json"))
    columns = ("dominator", "reachable", "on_cycle", "always_runs")
    assert {row["line"]: tuple(row[column] for column in columns) for row in rows} == {
        2: (None, True, False, True),
        4: ("block 0 at line 2", True, True, True),
        5: ("block 1 at line 4", True, False, False),
        9: (None, False, False, False),
        12: ("block 1 at line 4", True, False, True),
    }


def test_why(tmp_path, capsys):
    def why(value):
        return output(tmp_path, capsys, "why", "FILE", "@f", value, "--analysis", "dominance")

    assert "in a region that may not run: scf.if" in why("%maybe")
    assert "never runs" in why("%never")
    assert "is on every path" in why("%last")
