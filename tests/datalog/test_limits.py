"""The limits on rows, work and memory, and interruption."""

import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from dfx import datalog
from dfx.cli import main
from tests.oracles.datalog_programs import ENVIRONMENT, declaration, generate


@pytest.mark.parametrize(
    "text",
    [
        "r(0).\nr(x + 1) :- r(x).",
        "\nr(range(0, 2000000000)).",
        "a(range(0, 900)).\nr(x, y, z, w) :- a(x), a(y), a(z), a(w).",
        "r(nil).\nr([1, x]) :- r(x).",
    ],
)
def test_a_runaway_stops_and_names_the_relation(text):
    results = datalog.parse(text, infer=True).run(max_tuples=1000)
    for _ in range(2):  # the second time, half a relation must not pass for the answer
        with pytest.raises(datalog.LimitError, match=r"<rules>:2:1: error: `r` .*--max-tuples"):
            results["r"]


def test_the_limit_counts_only_new_derived_rows():
    rules = datalog.parse(".decl a(x: number) r((x + y) % 10) :- a(x), a(y).", infer=True)
    facts = {"a": [(number,) for number in range(50)]}
    assert len(rules.run(facts, max_tuples=10)["r"]) == 10
    with pytest.raises(datalog.LimitError, match="limit of 9 tuples"):
        rules.run(facts, max_tuples=9)["r"]


@pytest.mark.parametrize(
    "text",
    [
        "r(1).\nr(x + y) :- r(x), r(y).",
        "r(1).\nr(x + 1) :- r(x), r(y), y >= x.",
        "r(1).\nr(x + 1) :- r(x), x = count : { y = range(0, x) }.",
        'r("a").\nr(cat(x, y)) :- r(x), r(y).',
        ".decl r(d: number<min>) r(0).\nr(d - 1) :- r(d).",
        "r(0). r(x) <= r(y) :- x < y.\nr(x + 1) :- r(x).",
        "r(0). a(x) :- r(x). b(x) :- a(x).\nr(x + 1) :- b(x).",
    ],
)
def test_a_runaway_that_gains_few_tuples_for_its_work_stops_too(text):
    with pytest.raises(datalog.LimitError, match=r"<rules>:2:1: error: `r` still grows .*--max-work"):
        datalog.parse(text, infer=True).run(max_work=1_000_000)["r"]


def test_a_recursion_that_makes_no_new_values_may_work_as_long_as_it_needs():
    text = "r(x, x + 1) :- x = range(0, 20). r(x, w) :- r(x, y), r(y, z), w = z, x + 1 <= z."
    assert len(datalog.parse(text, infer=True).run(max_work=1)["r"]) == 210


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    "text",
    [
        'r("a").\nr(cat(x, x)) :- r(x).',
        "r(0).\nr(x + 1) :- r(x).",
        "a(range(0, 2000)).\nr(x, y, z) :- a(x), a(y), a(z).",
        "a(range(0, 2000)).\nr(x) :- a(x), a(y), a(z), ord([x, y, z]) = x + y + z.",
    ],
)
def test_a_runaway_stops_at_the_limit_on_memory(text, jobs):
    results = datalog.parse(text, infer=True).run(max_memory=4 << 20, jobs=jobs)
    with pytest.raises(datalog.LimitError, match=r"<rules>:2:1: error: `r` .* 4 MiB.*--max-memory"):
        results["r"]


def test_the_command_takes_a_size_and_writes_nothing_at_a_limit(tmp_path, capfd):
    (rules := tmp_path / "r.dl").write_text(".decl r(x: number) .output r\nr(range(0, 2000000000)).")
    assert main(["datalog", str(rules), "-D", str(tmp_path), "--max-memory=2MiB"]) == 1
    assert "r.dl:2:1: error: `r` needs more memory than the limit of 2 MiB" in capfd.readouterr().err
    assert list(tmp_path.iterdir()) == [rules]


def test_a_limit_beyond_64_bits_does_not_wrap_around():
    rules = datalog.parse("r(0). r(x + 1) :- r(x), x < 9.", infer=True)
    assert len(rules.run(max_tuples=2**64, max_memory=2**64, max_work=2**64)["r"]) == 10


def test_there_is_no_limit_on_rows_by_default(capsys):
    datalog.parse(".decl r(x: number) .printsize r r(range(0, 6000000)).").run().write()
    assert capsys.readouterr().out == "r\t6000000\n"


def test_running_out_of_memory_anywhere_gives_an_error_and_never_wrong_rows():
    answered = asked = 0
    for seed in range(12):
        program = generate(seed)
        declarations = " ".join(declaration(name, program.types[name]) for name in program.facts)
        rules = ENVIRONMENT.parse(f"{program.text}\n{declarations}")
        names = [program.prefix + name for name in program.types if name not in program.facts]
        expected = rules.run(program.facts)
        expected = {name: expected[name] for name in names}
        for memory in range(1000, 300_000, 12_345):
            asked += len(names)
            with suppress(datalog.LimitError):
                results = rules.run(program.facts, max_memory=memory)
                for name in names:
                    with suppress(datalog.LimitError):
                        assert results[name] == expected[name], (seed, memory)
                        answered += 1
    assert 0 < answered < asked


LONG_JOIN = """
from dfx import datalog
rules = datalog.parse("a(range(0, 100000)). r(x) :- a(x), a(y), a(z), x * y * z * 2 = 1. .output r", infer=True)
try:
    rules.run(jobs={jobs}, progress=lambda text: text.startswith("r,") and print(text, flush=True))
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_long_join_reports_progress_and_can_be_interrupted(jobs):
    command = [sys.executable, "-c", LONG_JOIN.format(jobs=jobs)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=default_interrupts) as process:
        try:
            assert process.stdout.readline() == "r, round 0, 0 rows\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0].endswith("interrupted\n")
        finally:
            process.kill()


def default_interrupts():
    """A shell starts a background job with SIGINT ignored, and Python would leave it so."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
