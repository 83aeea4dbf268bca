"""The assembler gives back what the compiler made, on real code."""

import argparse
import asyncio.base_events
import dis
import inspect
from types import CodeType

import pytest

from perfzone import _marks
from perfzone.instrument.assembly import assemble, disassemble

__test__ = _marks.HAS_INLINE_MARKS  # Nothing else uses the assembler.


def all_code(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_code(constant)


def handler_at_each_offset(code):
    return {
        offset: (entry.target, entry.depth, entry.lasti)
        for entry in dis.Bytecode(code).exception_entries
        for offset in range(entry.start, entry.end, 2)
    }


@pytest.mark.parametrize("module", [argparse, asyncio.base_events])
def test_a_round_trip_keeps_instructions_positions_and_handlers(module):
    for code in all_code(compile(inspect.getsource(module), "module", "exec")):
        instructions, _ = disassemble(code)
        copy = assemble(code, instructions)
        assert copy.co_code == code.co_code
        assert list(copy.co_positions()) == list(code.co_positions())
        assert handler_at_each_offset(copy) == handler_at_each_offset(code)
