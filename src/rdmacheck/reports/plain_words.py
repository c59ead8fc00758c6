"""Help for a reader who is new to the field: advice set apart from what was seen, and terms explained."""

import re

_BETWEEN_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z])")
#: Messages give advice in the imperative, or after a condition.
_ADVICE = re.compile(
    r"(Add|Check|Do not|Find|Give|Have|If|Install|Is a|Look|Name|Provision|Raise|Read|Replace|Reseat|Run|Set|To"
    r"|Upgrade|Use|A baseline would|A larger)\b"
)
_TERMS = {
    "rails?": "A rail is one port of each host, all on the same network.",
    "flows?(?! control)": "A flow is a stream of packets that all take one route.",
    "roll call": "In a roll call, each host sends one message to the multicast group.",
    "PMA": "The PMA is the agent in a port that tells other hosts its counters.",
    "bounded rule": "The bounded rule holds counters to a range, where no exact figure can be predicted.",
}


def sentences(message: str) -> list[str]:
    return _BETWEEN_SENTENCES.split(message)


def seen_and_advice(message: str) -> tuple[str, str]:
    """The sentences that say where and what was seen, and those that say what to try."""
    opening, *others = sentences(message)
    seen, advice = [opening], list[str]()
    for sentence in others:
        (advice if _ADVICE.match(sentence) else seen).append(sentence)
    return " ".join(seen), " ".join(advice)


def explanations(text: str) -> list[str]:
    """A sentence for each term of ours that the text uses."""
    return [meaning for term, meaning in _TERMS.items() if re.search(rf"\b{term}\b", text, re.IGNORECASE)]
