"""Gives a command one flag for each option that session/options.py declares, and reads the
variables that stand in for flags."""

import inspect
import os
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from cyclopts import Parameter

from perfzone.cli.support.counts import Count
from perfzone.cli.support.terminal import UsageError
from perfzone.session import option_kinds
from perfzone.session.option_kinds import Option
from perfzone.session.options import DECLARED

_Command = TypeVar("_Command", bound=Callable[..., int])


def with_option_flags(command: _Command, names: Container[str] = DECLARED) -> _Command:
    """For `def command(*arguments, own_flag, **flags)`. The options' flags arrive in `flags`.

    Cyclopts builds its parser and its help from the signature, so the options are put there.
    """
    signature = inspect.signature(command)
    arguments, *own_flags, _ = signature.parameters.values()
    options = [_parameter(each) for name, each in DECLARED.items() if each.flag and name in names]
    parameters = [arguments, *options, *own_flags]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def option_values(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `Options.choose` that the flags given stand for.

    `Options.choose` reads the variables of the inherited options, and this reads the others.
    """
    values = {}
    for name, option in DECLARED.items():
        if flags.get(name) is not None:
            values[name] = option.from_flag(flags[name])
        elif not option.is_inherited and (text := read_variable(option.variable, option.choices)):
            values[name] = text
    return values


def read_variable(variable: str, choices: tuple[str, ...] = ()) -> str:
    """Its text, which is empty if it is unset. A choice may be in any case, or be switched off."""
    text = os.environ.get(variable, "")
    if not choices:
        return text
    if not option_kinds.is_on(text):
        return ""
    choice = text.strip().lower()
    if choice not in choices:
        raise UsageError(f"{variable} cannot be {text!r}; choose from {', '.join(choices)}")
    return choice


def _parameter(option: Option) -> inspect.Parameter:
    details = Parameter(name=option.flag, alias=option.alias or None, help=option.help)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[_type_of(option) | None, details],
    )


def _type_of(option: Option) -> Any:
    if option.choices:
        return Literal[option.choices]
    if not option.takes_value:
        return bool
    if option.is_repeatable:
        return list[str]
    if isinstance(option, option_kinds.Count):
        return Count
    if isinstance(option, option_kinds.File):
        return Path
    return str
