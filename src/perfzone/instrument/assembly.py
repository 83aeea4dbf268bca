"""Takes apart the bytecode of Python 3.11 to 3.13, and puts it together again.

This runs inside the measured program as its modules load, so it imports next to nothing. CPython
describes the two tables in Objects/locations.md and Objects/exception_handling_notes.txt.
"""

import functools
import itertools
import operator
from collections.abc import Iterator
from opcode import EXTENDED_ARG, hasjrel, opmap, opname
from types import CodeType

# The first line, last line, first column and last column, any of which may be None.
Position = tuple[int | None, int | None, int | None, int | None]

_CACHE = opmap["CACHE"]
_EMPTY_CACHE = bytes((_CACHE, 0))
_JUMPS = frozenset(hasjrel)
_BACKWARD_JUMPS = frozenset(jump for jump in _JUMPS if "BACKWARD" in opname[jump])

# Both tables hold numbers six bits to a byte, and flag the first byte of each entry.
_DIGIT_BITS = 6
_DIGIT_MASK = 0x3F
_MORE_DIGITS = 0x40
_ENTRY_START = 0x80

_LONG_LOCATION = 14
_NO_LOCATION = 15
_MAX_LOCATION_UNITS = 8


class Instruction:
    """One instruction, with its prefixes and its inline caches. Offsets are in two-byte units."""

    __slots__ = (
        "argument",
        "caches",
        "handler",
        "offset",
        "opcode",
        "position",
        "prefixes",
        "target",
    )

    def __init__(self, opcode: int, argument: int, position: Position) -> None:
        self.opcode = opcode
        self.argument = argument
        self.position = position
        self.caches = 0
        self.target: Instruction | None = None  # This is where a jump goes.
        self.handler: Handler | None = None
        self.offset = 0
        self.prefixes = 0  # This counts the EXTENDED_ARG that its argument needs.

    def size(self) -> int:
        return self.prefixes + 1 + self.caches


class Handler:
    """Where an exception goes, and how many values are left on the stack when it does."""

    __slots__ = ("depth", "pushes_offset", "target")

    def __init__(self, target: Instruction, depth: int, pushes_offset: int) -> None:
        self.target = target
        self.depth = depth
        self.pushes_offset = pushes_offset


def disassemble(code: CodeType) -> tuple[list[Instruction], list[Handler]]:
    """The code's instructions, and the handlers that they refer to."""
    instructions = _decode_instructions(code)
    at_offset = {instruction.offset: instruction for instruction in instructions}
    for instruction in instructions:
        if instruction.opcode in _JUMPS:
            after = instruction.offset + instruction.size()
            if instruction.opcode in _BACKWARD_JUMPS:
                instruction.target = at_offset[after - instruction.argument]
            else:
                instruction.target = at_offset[after + instruction.argument]

    handlers = []
    numbers = _decode_numbers(code.co_exceptiontable)
    for start, length, target, depth_and_flag in zip(*[numbers] * 4, strict=True):
        handler = Handler(at_offset[target], *divmod(depth_and_flag, 2))
        handlers.append(handler)
        for offset in range(start, start + length):
            if offset in at_offset:
                at_offset[offset].handler = handler
    return instructions, handlers


def assemble(code: CodeType, instructions: list[Instruction]) -> CodeType:
    """A copy of the code that has these instructions."""
    _lay_out(instructions)
    encoded = bytearray()
    for instruction in instructions:
        for prefix in range(instruction.prefixes, 0, -1):
            encoded += bytes((EXTENDED_ARG, instruction.argument >> 8 * prefix & 0xFF))
        encoded.append(instruction.opcode)
        encoded.append(instruction.argument & 0xFF)
        encoded += _EMPTY_CACHE * instruction.caches
    return code.replace(
        co_code=bytes(encoded),
        co_linetable=_encode_locations(instructions, code.co_firstlineno),
        co_exceptiontable=_encode_handlers(instructions),
    )


def _decode_instructions(code: CodeType) -> list[Instruction]:
    instructions: list[Instruction] = []
    # Generated code may have fewer positions than instructions.
    positions = itertools.chain(code.co_positions(), itertools.repeat((None, None, None, None)))
    units = zip(code.co_code[::2], code.co_code[1::2], positions, strict=False)
    argument = prefixes = 0
    for offset, (opcode, byte, position) in enumerate(units):
        argument = argument << 8 | byte
        if opcode == EXTENDED_ARG:
            prefixes += 1
            continue
        if opcode == _CACHE:
            instructions[-1].caches += 1
        else:
            instruction = Instruction(opcode, argument, position)
            instruction.prefixes = prefixes
            instruction.offset = offset - prefixes
            instructions.append(instruction)
        argument = prefixes = 0
    return instructions


def _decode_numbers(table: bytes) -> Iterator[int]:
    number = 0
    for byte in table:
        number = number << _DIGIT_BITS | byte & _DIGIT_MASK
        if not byte & _MORE_DIGITS:
            yield number
            number = 0


def _lay_out(instructions: list[Instruction]) -> None:
    """Set each offset and each jump's argument. A longer argument moves what follows it."""
    has_grown = True
    while has_grown:
        offset = 0
        for instruction in instructions:
            instruction.offset = offset
            offset += instruction.size()
        has_grown = False
        for instruction in instructions:
            if instruction.target:
                after = instruction.offset + instruction.size()
                instruction.argument = abs(instruction.target.offset - after)
            if instruction.argument >> 8 * (instruction.prefixes + 1):
                instruction.prefixes += 1
                has_grown = True


def _encode_number(number: int, *, highest_first: bool) -> bytes:
    digits = [number & _DIGIT_MASK]
    while number := number >> _DIGIT_BITS:
        digits.append(number & _DIGIT_MASK)
    if highest_first:
        digits.reverse()
    return bytes([*(digit | _MORE_DIGITS for digit in digits[:-1]), digits[-1]])


# Nearly every number in a location is small, and encoding them is much of the cost of marking.
_encode_location_number = functools.cache(functools.partial(_encode_number, highest_first=False))


def _encode_handlers(instructions: list[Instruction]) -> bytes:
    table = bytearray()
    for handler, group in itertools.groupby(instructions, operator.attrgetter("handler")):
        if handler is None:
            continue
        covered = list(group)
        length = sum(instruction.size() for instruction in covered)
        depth_and_flag = handler.depth << 1 | handler.pushes_offset
        entry_start = len(table)
        for number in (covered[0].offset, length, handler.target.offset, depth_and_flag):
            table += _encode_number(number, highest_first=True)
        table[entry_start] |= _ENTRY_START
    return bytes(table)


def _encode_locations(instructions: list[Instruction], first_line: int) -> bytes:
    table = bytearray()
    previous_line = first_line
    for instruction in instructions:
        line, last_line, column, last_column = instruction.position
        units = instruction.size()
        while units:
            length = units if units < _MAX_LOCATION_UNITS else _MAX_LOCATION_UNITS
            units -= length
            if line is None:
                table.append(_ENTRY_START | _NO_LOCATION << 3 | length - 1)
                continue
            table.append(_ENTRY_START | _LONG_LOCATION << 3 | length - 1)
            # The change of line has its sign in the lowest bit.
            if line < previous_line:
                table += _encode_location_number((previous_line - line) << 1 | 1)
            else:
                table += _encode_location_number((line - previous_line) << 1)
            table += _encode_location_number(0 if last_line is None else abs(last_line - line))
            table += _encode_location_number(0 if column is None else column + 1)
            table += _encode_location_number(0 if last_column is None else last_column + 1)
            previous_line = line
    return bytes(table)
