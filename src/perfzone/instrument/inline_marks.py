"""Gives a function's code instructions that report its calls and steps.

The function keeps its one frame and gains no name or variable. The instructions call nothing: they
only apply an operation to a constant, and native/python/marks/inline_marks.c does the rest. Each is
also valid, and does nothing, if its constant has become b"", as it does through `marshal`.

    After the first RESUME      LOAD_CONST marker; GET_ITER     begins the call, and leaves an
                                                                object at the bottom of the stack
    Before each RETURN_VALUE    SWAP 2; POP_TOP                 frees that, which ends the call
    Before each RETURN_CONST    POP_TOP                         does the same

An exception frees it too, as it leaves the frame. All of that works on Python 3.11 to 3.13.

A generator or coroutine, which only 3.11 marks in this way, also gets a *step mark*,
`LOAD_CONST mark; UNARY_NOT; POP_TOP`, before and after each yield, and at the start of each
exception handler, which is where throw() and close() resume it.
"""

from opcode import opmap
from types import CodeType

from perfzone import _marks
from perfzone.instrument.assembly import Instruction, assemble, disassemble

_RESUME = opmap["RESUME"]
_RETURN_CONST = opmap.get("RETURN_CONST")  # This is new in 3.12.
_RETURN_VALUE = opmap["RETURN_VALUE"]
_SEND = opmap["SEND"]
_YIELD_VALUE = opmap["YIELD_VALUE"]

_ADDED_STACK = 2  # The call's object and a step mark can be on the stack at once.
_NO_POSITION = (None, None, None, None)

# A function that is defined inside another may be decorated at every call of that, and inserting
# the marks is slow. So the results are kept, under everything that they depend on.
_MAX_KEPT = 256
_kept: dict[tuple[bytes, bytes, bytes, int], tuple[bytes, bytes, bytes]] = {}


def add_marker(code: CodeType, marker: _marks.Marker) -> CodeType:
    """A copy of the code that has the marks, and the marker as its last constant."""
    constants = _Constants(code, marker, has_step_marks=_YIELD_VALUE in code.co_code[::2])
    key = (*_tables_of(code), len(code.co_consts))
    tables = _kept.get(key)
    if tables is None:
        if len(_kept) >= _MAX_KEPT:
            _kept.clear()
        tables = _kept[key] = _tables_of(_insert_marks(code, constants))
    instructions, locations, handlers = tables
    return code.replace(
        co_code=instructions,
        co_linetable=locations,
        co_exceptiontable=handlers,
        co_consts=constants.all,
        co_stacksize=code.co_stacksize + _ADDED_STACK,
    )


def _tables_of(code: CodeType) -> tuple[bytes, bytes, bytes]:
    return code.co_code, code.co_linetable, code.co_exceptiontable


def _insert_marks(code: CodeType, constants: "_Constants") -> CodeType:
    """A copy of the code with the new instructions. It cannot run without their constants."""
    instructions, handlers = disassemble(code)
    handler_starts = {handler.target for handler in handlers}
    entry = next(it for it in instructions if it.opcode == _RESUME)

    marked: list[Instruction] = []
    first_for: dict[Instruction, Instruction] = {}  # A jump must land on what now comes before.
    for at, instruction in enumerate(instructions):
        start = len(marked)
        if constants.has_step_marks and instruction in handler_starts:
            marked += _step_mark(constants.in_handler, instruction)
        if instruction is entry:
            marked += [entry, *_begin(constants.marker)]
        elif instruction.opcode in (_RETURN_VALUE, _RETURN_CONST):
            marked += _end_and_return(instruction)
        elif instruction.opcode == _YIELD_VALUE:
            marked += _step_mark(constants.before_yield, instruction)
            marked += _yield(instruction, instructions[at - 1])
        elif instruction.opcode == _RESUME and instructions[at - 1].opcode == _YIELD_VALUE:
            marked += [instruction, *_step_mark(constants.after_yield, instruction)]
        else:
            marked.append(instruction)
        first_for[instruction] = marked[start]

    for instruction in marked:
        if instruction.target and instruction.target in first_for:
            instruction.target = first_for[instruction.target]
    for handler in handlers:
        handler.target = first_for[handler.target]
        handler.depth += 1
    return assemble(code, marked)


class _Constants:
    """The code's constants with ours after them, and the index of each of ours."""

    def __init__(self, code: CodeType, marker: _marks.Marker, has_step_marks: bool) -> None:
        self.has_step_marks = has_step_marks
        self.all = code.co_consts
        if has_step_marks:
            self.before_yield = self._add(_marks.BEFORE_YIELD)
            self.after_yield = self._add(_marks.AFTER_YIELD)
            self.in_handler = self._add(_marks.IN_HANDLER)
        self.marker = self._add(marker)

    def _add(self, constant: object) -> int:
        self.all = (*self.all, constant)
        return len(self.all) - 1


def _beside(neighbour: Instruction, name: str, argument: int = 0) -> Instruction:
    """An instruction with its neighbour's line and handler, so that a tracer sees no new line."""
    instruction = Instruction(opmap[name], argument, neighbour.position)
    instruction.handler = neighbour.handler
    return instruction


def _begin(marker: int) -> list[Instruction]:
    """These are on no line, so that a debugger's jump to the first line stays inside the call."""
    return [
        Instruction(opmap["LOAD_CONST"], marker, _NO_POSITION),
        Instruction(opmap["GET_ITER"], 0, _NO_POSITION),
    ]


def _end_and_return(last: Instruction) -> list[Instruction]:
    last.handler = None  # Every handler counts on the call's object, which is about to go.
    if last.opcode == _RETURN_CONST:
        return [_beside(last, "POP_TOP"), last]
    return [_beside(last, "SWAP", 2), _beside(last, "POP_TOP"), last]


def _step_mark(mark: int, neighbour: Instruction) -> list[Instruction]:
    return [
        _beside(neighbour, "LOAD_CONST", mark),
        _beside(neighbour, "UNARY_NOT"),
        _beside(neighbour, "POP_TOP"),
    ]


def _yield(original: Instruction, previous: Instruction) -> list[Instruction]:
    """The YIELD_VALUE, and whatever must come directly before it.

    To leave an `await` or a `yield from`, throw() reads the jump of the SEND that it expects there.
    So a copy of the SEND is put in that place, and is jumped over.
    """
    if previous.opcode != _SEND:
        return [original]
    over = _beside(original, "JUMP_FORWARD", 1)
    copy = _beside(original, "SEND")
    copy.target = previous.target
    return [over, copy, original]
