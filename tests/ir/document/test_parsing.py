import pytest

import dfx
from dfx.ir import EditError
from tests.ir.document.samples import ENZYME, load, place_of, printed, refusal, written

LAYOUT = "dlti.dl_spec = #dlti.dl_spec<index = 32 : i32, !ptr.ptr<#ptr.generic_space> = #ptr.spec<size = 64>>"
TARGET = 'dlti.target_system_spec = #dlti.target_system_spec<"CPU" = #dlti.target_device_spec<"L1" = 4096 : i32>>'


def module_of(attributes, body=""):
    return f"module attributes {{{attributes}}} {{\n{body}}}\n"


@pytest.mark.parametrize("attributes", [LAYOUT, TARGET])
@pytest.mark.parametrize("form", ["generic", "bytecode"])
def test_a_data_layout_needs_no_flag(attributes, form):
    assert printed(written(load(module_of(attributes)), **{form: True})) == module_of(attributes)


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ('"other.op"() : () -> ()\n', '"other.op"'),
        ("func.func private @f(!other.type)\n", "!other.type"),
        ("func.func private @f() attributes {a = #other<1>}\n", "#other"),
    ],
)
def test_a_data_layout_lets_nothing_else_in(body, culprit):
    text = module_of(LAYOUT, body)
    assert refusal(text).startswith(f"{place_of(text, culprit)}: error:")
    assert "--allow-unregistered-dialect" in refusal(text)
    assert "--allow-unregistered-dialect" in refusal(written(load(text, allow_unregistered=True), bytecode=True))


def test_nor_can_a_plan_make_an_unregistered_op():
    program = dfx.parse(module_of(LAYOUT, "func.func private @f()\n"))
    plan = dfx.Plan(program)
    plan.create("other.op", before=program.function("@f"))
    with pytest.raises(EditError, match=r"no op called other\.op"):
        program.apply(plan)


@pytest.mark.parametrize("word", ["enzyme", "enzyme.", "enzyme.yield", "#enzyme<x>", "#dlti.dl_spec<>"])
def test_comments_and_strings_decide_nothing(word):
    text = f'// {word}\nmodule attributes {{a.b = #other.thing, a.c = "{word}"}} {{}}'
    assert "--allow-unregistered-dialect" in refusal(text)
    assert "--allow-unregistered-dialect" in refusal(written(load(text, allow_unregistered=True), bytecode=True))


def test_a_file_of_enzymes_may_have_any_attribute():
    text = ENZYME.replace("module {", f"module attributes {{{LAYOUT}, sdy.mesh = #sdy.mesh<[]>}} {{", 1)
    assert printed(text) == text
