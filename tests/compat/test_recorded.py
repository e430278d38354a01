"""Each program does on folkmoot what it was recorded doing on the real packages."""

import pytest

from tests.compat import compare
from tests.support.programs import find_program

PROGRAMS = [(suite, program) for suite in compare.SUITES for program in compare.programs(suite)]


@pytest.mark.parametrize(("suite", "program"), PROGRAMS, ids=[program.stem for _, program in PROGRAMS])
def test_a_program_behaves_as_it_does_on_autogen(suite, program):
    if program.stem.startswith("grpc_"):
        find_program("temporal")
    expected = compare.expected(suite, program)

    assert expected, "the program noted nothing"
    assert compare.on_folkmoot(program) == expected
