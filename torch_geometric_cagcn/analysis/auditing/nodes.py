"""The audit's words for a graph with one type of node, which has no users or items."""

import re
from collections.abc import Iterable

_WORDS = {
    "an item": "a target",
    "item": "target",
    "user": "node",
    "interaction": "edge",
    "who": "that",
}


def in_words_of_nodes(text: str, kept: Iterable[str]) -> str:
    """Rewords prose or HTML, except for tags and the user's ``kept`` texts."""

    def reworded(match: re.Match) -> str:
        if (word := match["word"]) is None:
            return match[0]
        new = _WORDS[word.lower()]
        return (new.capitalize() if word[0].isupper() else new) + match["plural"]

    literal = [rf"(?<!\w){re.escape(each)}(?!\w)" for each in kept if each]
    words = rf"\b(?P<word>(?i:{'|'.join(_WORDS)}))(?P<plural>s?)\b"
    return re.sub("|".join([*literal, "<style>[^<]*|<[^>]*>", words]), reworded, text)
