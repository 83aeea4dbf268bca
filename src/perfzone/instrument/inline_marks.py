"""In Python 3.11, gives a function's code instructions that report its calls and steps.

The function keeps its one frame and gains no name or variable. The instructions call nothing: they
only apply an operation to a constant, and native/python/marks/inline_marks.c does the rest. Each is
also valid, and does nothing, if its constant has become b"", as it does through `marshal`.

    After the first RESUME      LOAD_CONST marker; GET_ITER     begins the call, and leaves an
                                                                object at the bottom of the stack
    Before each RETURN_VALUE    SWAP 2; POP_TOP                 frees that, which ends the call

An exception frees it too, as it leaves the frame. A generator or coroutine also gets a *step mark*,
`LOAD_CONST mark; UNARY_NOT; POP_TOP`, before and after each yield, and at the start of each
exception handler, which is where throw() and close() resume it.
"""

from opcode import opmap
from types import CodeType

from perfzone import _marks
from perfzone.instrument.assembly import Instruction, assemble, disassemble

_RESUME = opmap["RESUME"]
_RETURN_VALUE = opmap["RETURN_VALUE"]
_SEND = opmap["SEND"]
_YIELD_VALUE = opmap["YIELD_VALUE"]

_ADDED_STACK = 2  # The call's object and a step mark can be on the stack at once.


def add_marker(code: CodeType, marker: _marks.Marker) -> CodeType:
    """A copy of the code that has the marks, and the marker as its last constant."""
    instructions, handlers = disassemble(code)
    constants = _Constants(code, marker, any(it.opcode == _YIELD_VALUE for it in instructions))
    handler_starts = {handler.target for handler in handlers}
    entry = next(it for it in instructions if it.opcode == _RESUME)

    marked: list[Instruction] = []
    first_for: dict[Instruction, Instruction] = {}  # A jump must land on what now comes before.
    for at, instruction in enumerate(instructions):
        start = len(marked)
        if constants.has_step_marks and instruction in handler_starts:
            marked += _step_mark(constants.in_handler, instruction)
        if instruction is entry:
            marked += [entry, *_begin(constants.marker, instructions[at + 1])]
        elif instruction.opcode == _RETURN_VALUE:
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
    roomier = code.replace(co_consts=constants.all, co_stacksize=code.co_stacksize + _ADDED_STACK)
    return assemble(roomier, marked)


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


def _outside_handlers(instructions: list[Instruction]) -> list[Instruction]:
    """Every handler counts on the call's object, which these instructions run without."""
    for instruction in instructions:
        instruction.handler = None
    return instructions


def _begin(marker: int, first: Instruction) -> list[Instruction]:
    return _outside_handlers([_beside(first, "LOAD_CONST", marker), _beside(first, "GET_ITER")])


def _end_and_return(last: Instruction) -> list[Instruction]:
    return _outside_handlers([_beside(last, "SWAP", 2), _beside(last, "POP_TOP"), last])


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
