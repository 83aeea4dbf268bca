"""The kinds of option that options.py declares.

Every process of a run gets its options through the environment, so an option's value is kept as the
text of its variable. A kind says how a Python value becomes that text, and how it is read back.

Every recorded program loads this module. It uses plain descriptors because importing dataclasses or
typing would lengthen the program's start.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn, Protocol

    class _HasTexts(Protocol):
        texts: dict[str, str]


_OFF = ("", "0", "false", "f", "no", "n", "off")
_ON = ("1", "true", "t", "yes", "y", "on")


def is_on(text: str) -> bool:
    """Whether a variable that holds this text turns its switch on."""
    return text.strip().lower() not in _OFF


def as_utf8_variable(text: str) -> str:
    """The value to put in the environment for a variable to hold that text in UTF-8."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


class Option:
    """One option. As an attribute of `Options`, it gives that option's value."""

    takes_value = True  # If not, its flag stands alone on a command line.
    is_repeatable = False

    def __init__(
        self,
        variable: str,
        help: str = "",
        *,
        flag: str = "",
        alias: str = "",
        choices: tuple[str, ...] = (),
        is_keyword: bool = True,
        is_inherited: bool = True,
        is_passed_on: bool = True,
    ) -> None:
        """
        `help` is shown by `perfzone run --help`; an option without it has no flag.
        `flag` is needed only if it is not the option's name with dashes.
        `is_keyword` says that `pz.record` takes the option.
        `is_inherited` says that every recording falls back on the variable. If it is false, only
        `perfzone run` does.
        `is_passed_on` says that the recorder and the program's child processes get the variable.
        """
        self.variable = variable
        self.help = help
        self.flag = flag
        self.alias = alias
        self.choices = choices
        self.is_keyword = is_keyword
        self.is_inherited = is_inherited
        self.is_passed_on = is_passed_on

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        if self.help and not self.flag:
            self.flag = "--" + name.replace("_", "-")

    def __set__(self, options: "_HasTexts", value: object) -> "NoReturn":
        raise AttributeError(f"options cannot be changed; use replace({self.name}=...)")

    def to_text(self, value: "Any") -> str:
        """The variable's text for a value given in Python. Raises TypeError for a wrong type."""
        return str(value)

    def from_flag(self, parsed: "Any") -> object:
        """The value that the flag stands for, given what the command line's parser made of it."""
        return parsed


class Text(Option):
    """A string. It is empty if the option has its default."""

    def __get__(self, options: "_HasTexts", owner: "type | None" = None) -> str:
        return options.texts[self.name]


class File(Text):
    """A path, which is relative to the working directory of the process that reads it."""

    def to_text(self, value: "Any") -> str:
        return os.fsdecode(value)


class Directory(File):
    """A path that every process uses, so the flag's value is made absolute."""

    def from_flag(self, parsed: "Any") -> object:
        return parsed.absolute()


class Quantity(Text):
    """A number, or a string with a unit such as 2s or 256M. The recorder parses and checks it."""

    def to_text(self, value: "Any") -> str:
        if isinstance(value, str):
            return value
        if not isinstance(value, int | float):
            raise TypeError(f"{self.name} takes a number, or a string with a unit, not {value!r}")
        return f"{value:.6f}".rstrip("0").rstrip(".")


class Count(Quantity):
    """A whole number, such as 100 or 10k."""


class Sampling:
    """What has been asked of the stack sampler."""

    def __init__(self, text: str) -> None:
        self.is_asked_for = is_on(text)
        self.is_refused = bool(text.strip()) and not self.is_asked_for
        is_rate = self.is_asked_for and text.strip().lower() not in _ON
        self.rate = text.strip() if is_rate else ""  # If it is empty, the rate adapts.


class SwitchOrRate(Option):
    """A boolean, or a number of times a second. In the variable, a plain 1 is the boolean."""

    def __get__(self, options: "_HasTexts", owner: "type | None" = None) -> Sampling:
        return Sampling(options.texts[self.name])

    def to_text(self, value: "Any") -> str:
        if isinstance(value, bool):
            return "1" if value else "0"
        if not isinstance(value, int | float | str):
            raise TypeError(f"{self.name} takes True, False or a number a second, not {value!r}")
        text = value.strip() if isinstance(value, str) else f"{value:g}"
        return "1Hz" if text == "1" else text


class List(Text):
    """Strings, kept with commas between them."""

    is_repeatable = True

    def to_text(self, value: "Any") -> str:
        if isinstance(value, str):
            return value
        try:
            return ",".join(value)
        except TypeError:
            message = f"{self.name} takes a string or a list of strings, not {value!r}"
            raise TypeError(message) from None


class NameList(List):
    """Names of zones. The recorder holds those in UTF-8, whatever the locale's encoding is."""

    def to_text(self, value: "Any") -> str:
        return as_utf8_variable(super().to_text(value))


class EventList(List):
    """Events, which Python may also give as a mapping from labels."""

    def to_text(self, value: "Any") -> str:
        if isinstance(value, str):
            return value
        from perfzone.counting.events import as_text

        return as_text(value)


class Switch(Option):
    """A boolean that is off unless it is asked for."""

    takes_value = False

    def __get__(self, options: "_HasTexts", owner: "type | None" = None) -> bool:
        return is_on(options.texts[self.name])

    def to_text(self, value: "Any") -> str:
        return "1" if value else "0"


class OffSwitch(Switch):
    """A boolean that is on by default. Its flag and its variable turn it off."""

    def __get__(self, options: "_HasTexts", owner: "type | None" = None) -> bool:
        return not super().__get__(options, owner)

    def to_text(self, value: "Any") -> str:
        return super().to_text(not value)

    def from_flag(self, parsed: "Any") -> object:
        return False if parsed else None
