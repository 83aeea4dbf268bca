"""Highlights snippets. A few name a language that Pygments lacks, and are shown as plain text."""

import pygments
from driving import chance, drive, words
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.util import ClassNotFound

LINES = {"python": 'print("{}", end=None)', "sql": "SELECT '{}' FROM t;", "bash": 'echo "{}" | wc'}
formatter = HtmlFormatter()


def snippet(language: str) -> tuple[str, str]:
    line = LINES.get(language, "{}")
    return language, "\n".join(line.format(words(1, 4)) for _ in range(chance.randint(2, 8)))


def highlight(snippet: tuple[str, str]) -> str:
    language, code = snippet
    try:
        lexer = get_lexer_by_name(language)
    except ClassNotFound:
        lexer = TextLexer()
    return pygments.highlight(code, lexer, formatter)


drive(
    highlight,
    ordinary=lambda: snippet(chance.choice(list(LINES))),
    faulty=lambda: snippet(chance.choice(["mermaid", "plantuml", "log"])),
)
