"""Makes links of the zones that the page names, in its tables and in its sentences."""

import collections
import re
from collections.abc import Collection, Iterable, Iterator

from perfzone._base.text import printable, shorten
from perfzone.analysis.model import Node
from perfzone.analysis.naming import spelling
from perfzone.analysis.page.model import Overview
from perfzone.render.html.blocks import Block, Link, Tone, label, words

# A sentence may have shortened a long name to any of these widths.
_SHORTENED_WIDTHS = range(20, 81)
# A name that is part of a longer one, as in "parse.py" or "re_parse", is not the zone's.
_WHOLE_WORD = r"(?<![\w./:-]){}(?![\w/-]|[.:]\w)"
# A name may also be an ordinary word, as in "the others wait, in wait", so this is tried first.
_AFTER_A_PREPOSITION = rf"(?:(?<= in )|(?<= of )|(?<= to )|(?<= for )){_WHOLE_WORD}"
# A note lists zones in this way: "3 calls of parse, 1 call of draw", "in parse, draw and save".
_LISTED = r"(?:(?<= of )|(?<= in )|(?<=, )|(?<= and )){}(?=[.,:;](?: |$)| \(| and )"
# A warning says where a process was in this way: "ended inside step > parse (thread main)".
_IN_A_PATH = r"(?:(?<= inside )|(?<= > )){}(?=, | \(| > )"


class Studies:
    """Numbers the zones that have a view. A link to a zone is its number.

    The zones that were studied come first. Any other is given a number, and so a short view, when
    it is first asked for.
    """

    def __init__(self, overview: Overview | None = None) -> None:
        """With no overview there are no views, and nothing is a link."""
        self.nodes = [study.node for study in overview.studies] if overview else []
        self._numbers = {(node.name, node.gpu): at for at, node in enumerate(self.nodes)}
        # With no study there is no Zone tab to link to.
        every_node = overview.profile.flat if overview and overview.studies else ()
        self._known = {(node.name, node.gpu): node for node in every_node}
        self._namesakes = collections.defaultdict(list)
        for node in every_node:
            self._namesakes[node.name].append(node)
        self._uses_of_label: collections.Counter[str] = collections.Counter()

    def get(self, zone: tuple[str, bool]) -> int | None:
        """Takes a name, and whether it is on the GPU. Returns None if the report lacks the zone."""
        if zone not in self._numbers and zone in self._known:
            self._numbers[zone] = len(self.nodes)
            self.nodes.append(self._known[zone])
        return self._numbers.get(zone)

    def number_of(self, node: Node) -> int:
        """For one of the zones that were studied."""
        return next(at for at, each in enumerate(self.nodes) if each is node)

    def spelling_of(self, node: Node) -> str:
        """The name by which a command finds the zone."""
        return spelling(node, self._namesakes[node.name])

    def claim_name(self, node: Node) -> str:
        """The zone's name in the address. Long names that shorten alike are numbered."""
        name = label(self.spelling_of(node))
        self._uses_of_label[name] += 1
        uses = self._uses_of_label[name]
        return name if uses == 1 else f"{name} ({uses})"

    def links_in(self, text: str, names: Collection[str], gpu: bool = False) -> list[Link]:
        """Where the text first has each of the zones that it is known to name."""
        return self._links(text, names, gpu, _AFTER_A_PREPOSITION, _WHOLE_WORD)

    def linked(
        self, tone: Tone, *sentences: str, names: Collection[str], gpu: bool = False
    ) -> Block | None:
        """Like `words`, for sentences that are known to name those zones."""
        block = words(tone, *sentences)
        return block and {
            **block,
            "links": [self.links_in(line, names, gpu) for line in block["lines"]],
        }

    def notes(self, *sentences: str, tone: Tone = "note") -> Block | None:
        """Like `words`, for notes and warnings, which may list any of the report's zones."""
        block = words(tone, *sentences)
        if not block:
            return None
        # There may be very many zones, so only those that the page names are sought shortened.
        text = "\n".join(sentences)
        names = [node.name for node in self.nodes]
        names += (name for name in self._namesakes if name in text)
        links = [self._links(line, names, False, _LISTED, _IN_A_PATH) for line in block["lines"]]
        return {**block, "links": links}

    def _links(self, text: str, names: Collection[str], gpu: bool, *patterns: str) -> list[Link]:
        links: list[Link] = []
        # The longer names go first, so that "load" does not take a part of "load config".
        for name in sorted(dict.fromkeys(names), key=len, reverse=True):
            for start, end in _places(text, name, patterns):
                if all(end <= other.start or other.end <= start for other in links):
                    number = self.get((name, gpu if (name, gpu) in self._known else not gpu))
                    if number is not None:
                        links.append(Link(start, end, number))
                    break
        return sorted(links)


def _places(text: str, name: str, patterns: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The spans of the text that have the name, in full or shortened, as any pattern has it."""
    spellings = [printable(name)]
    if "…" in text and spellings[0][: _SHORTENED_WIDTHS[0] // 3] in text:
        spellings += (printable(shorten(name, width)) for width in _SHORTENED_WIDTHS)
    forms = [form for form in dict.fromkeys(spellings) if form and form in text]
    for pattern in patterns:
        for form in forms:
            for found in re.finditer(pattern.format(re.escape(form)), text):
                yield found.span()
