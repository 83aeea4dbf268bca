"""Checks that a PyTorch has the C++ interface which native/annotations/pytorch.c was written for.

PyTorch ships the headers that it was built with. So a version that has changed the interface is
refused, where it might have crashed, and a new one that has not changed it just works.
"""

import os
import re

# Declarations are compared without their comments and white space.
_DECLARATIONS = (
    "using StartCallback = std::unique_ptr<ObserverContext> (*)(const RecordFunction&);",
    "using EndCallback = void (*)(const RecordFunction&, ObserverContext*);",
    "typedef uint64_t CallbackHandle;",
    "CallbackHandle addGlobalCallback(",
    "CallbackHandle addThreadLocalCallback(",
    "void removeCallback(",
    "const char* name() const",
    "bool isAsync() const",
)

_CALLBACK_MEMBERS = (
    "StartCallback start_",
    "EndCallback end_",
    "double sampling_prob_",
    "std::array<bool, static_cast<size_t>(RecordScope::NUM_SCOPES)> scopes_",
    "bool needs_inputs_",
    "bool needs_outputs_",
    "bool needs_ids_",
)

# A virtual function, a destructor or a copy constructor would change how a callback is passed.
_NOT_PLAIN = re.compile(r"virtual|~|\((const)?RecordFunctionCallback&")

# With these numbers of scopes, a callback has the size of pytorch.c's.
_SCOPE_COUNTS = range(6, 14)


def count_scopes(include: str) -> int:
    """The number of RecordScopes. Raises OSError, or ValueError if the interface differs."""
    header = _read(os.path.join(include, "ATen", "record_function.h"))
    header = header.replace("usingCallbackHandle=uint64_t;", "typedefuint64_tCallbackHandle;")
    for declaration in _DECLARATIONS:
        if _squeezed(declaration) not in header:
            raise ValueError(f"record_function.h lacks `{declaration}`")
    body = _body(header, "class TORCH_API RecordFunctionCallback")
    if _NOT_PLAIN.search(body) or _members(body) != list(map(_squeezed, _CALLBACK_MEMBERS)):
        raise ValueError("RecordFunctionCallback has other members")
    scopes, found, _ = _body(header, "RecordScope : uint8_t").partition("NUM_SCOPES")
    is_numbered_in_order = found and "=" not in scopes.replace("=0,", ",", 1)
    if not is_numbered_in_order or scopes.count(",") not in _SCOPE_COUNTS:
        raise ValueError("RecordScope has other values")
    return scopes.count(",")


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return _squeezed(re.sub(r"//[^\n]*|/\*.*?\*/", "", file.read(), flags=re.DOTALL))


def _squeezed(code: str) -> str:
    return "".join(code.split())


def _body(header: str, head: str) -> str:
    """What is between the braces that follow `head`, with a semicolon for each block inside."""
    _, _, rest = header.partition(_squeezed(head) + "{")
    kept = []
    depth = 0
    for piece in re.split("([{}])", rest):
        if piece == "{":
            depth += 1
        elif piece == "}" and depth == 0:
            break
        elif piece == "}":
            depth -= 1
            kept.append(";")
        elif depth == 0:
            kept.append(piece)
    return "".join(kept)


def _members(body: str) -> list[str]:
    """The data members of a class, without their initial values."""
    statements = re.sub("(public|protected|private):", "", body).split(";")
    functions = (")", ")const", ")noexcept", ")constnoexcept")
    return [
        statement.partition("=")[0]
        for statement in statements
        if statement and not statement.startswith("using") and not statement.endswith(functions)
    ]
