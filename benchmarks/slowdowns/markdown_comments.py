"""Renders comments. A few have a line that starts like a horizontal rule, and is not one."""

import markdown
from driving import chance, drive, words


def comment(divider: str) -> str:
    blocks = [
        f"## {words(2, 4)}",
        f"{words(10, 40)} *{words(1, 2)}* and `{words(1, 1)}`",
        divider,
        "\n".join(f"- {words(2, 6)}" for _ in range(chance.randint(2, 5))),
    ]
    return "\n\n".join(blocks)


renderer = markdown.Markdown()
drive(
    lambda text: renderer.reset().convert(text),
    ordinary=lambda: comment("---"),
    faulty=lambda: comment("-" * chance.randint(14, 16) + " original message"),
)
