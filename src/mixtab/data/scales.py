"""Put the labels of a scale in order: ranges of numbers, degrees of agreement, frequencies and the like."""

import re
from collections.abc import Callable, Sequence

from mixtab.data.frames import fold

# Each from lowest to highest; "|" joins words that no scale uses side by side.
_LADDERS = [
    "never, almost never|hardly ever|very rarely, rarely, seldom, occasionally|once in a while|a little of the time, "
    "sometimes|some of the time, about half the time|half the time, fairly often, often, frequently|regularly, "
    "very often|very frequently, usually|most of the time|mostly, almost always|nearly always, "
    "always|all the time|all of the time",
    "never|not at all, less often|rarely, yearly|annually|once a year, a few times a year|several times a year, "
    "quarterly, less than monthly|less than once a month, monthly|once a month|every month, "
    "a few times a month|several times a month|fortnightly, less than once a week, weekly|once a week|every week, "
    "a few times a week|several times a week|several days, more than half the days|most days, "
    "nearly every day|almost every day|almost daily, daily|every day|once a day, several times a day, hourly",
    "terrible|awful, very poor|very bad, poor|bad, below average, fair, average|ok|okay|satisfactory|acceptable"
    "|neutral, above average, good, very good, great, excellent, outstanding",
    "none|not at all|nothing, very little, a little|a little bit|little|slightly, some|somewhat, "
    "moderately|a moderate amount, quite a bit|quite a lot, much|a lot, very much|very, a great deal|extremely, "
    "completely",
    "none|absent|no, minimal, very mild, slight, mild|light, moderate, moderately severe, severe|heavy, very severe, "
    "extreme|critical",
    "none, very low, low, medium|mid|middle|moderate|average|normal, high, very high",
    "xs|extra small|very small|tiny, s|small, m|medium, l|large|big, xl|extra large|very large|huge, xxl",
    "definitely not|definitely no, probably not|probably no, maybe|possibly|might or might not, probably|probably yes, "
    "definitely|definitely yes",
    "beginner|novice, intermediate, advanced, expert",
]
_RUNGS = [{word: rank for rank, rung in enumerate(text.split(", ")) for word in rung.split("|")} for text in _LADDERS]

_DEGREES = {
    "not at all": -5, "not": -3, "not very": -2, "not too": -2, "not so": -2, "slightly": 1, "a little": 1, "a bit": 1,
    "mildly": 1.5, "somewhat": 2, "tend to": 2, "partly": 2, "moderately": 2.2, "fairly": 2.4, "rather": 2.4,
    "pretty": 2.4, "quite": 2.6, "mostly": 2.8, "": 3, "very": 4, "strongly": 4, "much": 4, "a lot": 4, "highly": 4,
    "very strongly": 5, "extremely": 5, "completely": 5, "totally": 5, "entirely": 5, "fully": 5, "definitely": 5,
}  # fmt: skip
_DEGREE = "|".join(sorted(filter(None, _DEGREES), key=len, reverse=True))
_OPPOSITES = {
    "bad": "good", "poor": "good", "difficult": "easy", "hard": "easy", "oppose": "support", "low": "high",
    "false": "true", "worse": "better", "less": "more", "negative": "positive", "sad": "happy", "weak": "strong",
    "liberal": "conservative",
}  # fmt: skip
_MIDDLE = r"neutral|undecided|neither\b.*|(about )?the same|no change|moderate|mixed"

_AMOUNT = r"[$€£¥]?(-?\d+(?:,\d{3})*(?:\.\d+)?)(k\b)?"
_BELOW, _ABOVE = r"<=?|≤|under|less than|fewer than|below|up to", r">=?|≥|over|more than|above|at least"
_RANGE = re.compile(
    rf"(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))? ?{_AMOUNT}%?(?: ?(?:-|to) ?{_AMOUNT})?(?P<unit>\D*?)"
    r" ?(?:(?P<more>\+|plus|(?:or|and) (?:more|over|above|older|up|higher))|(?:or|and) (?:less|fewer|under|younger))?"
    r"(?P<unit_after> [a-z]+)?"
)


def scale_order(labels: Sequence) -> tuple | None:
    """The labels from lowest to highest, if their wording shows that they are the steps of one scale."""
    texts = [fold(str(label)).replace("–", "-").replace("_", " ").rstrip(".") for label in labels]
    readers: list[Callable[[list[str]], list | None]] = [_by_range, _by_ladder, _by_degree]
    for reader in readers:
        if (ranks := reader(texts)) and len(set(ranks)) == len(labels):
            return tuple(label for _, label in sorted(zip(ranks, labels, strict=True)))
    return None


def numbered_order(labels: Sequence) -> tuple | None:
    """Labels such as "1 Poor" by the number that each starts with, which may or may not be a rank."""
    starts = [re.match(r"\s*[(\[]?([-+]?\d*\.?\d+)", str(label)) for label in labels]
    numbers = [float(start[1]) for start in starts if start]
    if len(set(numbers)) < len(labels):
        return None
    return tuple(label for _, label in sorted(zip(numbers, labels, strict=True)))


def _by_range(texts: list[str]) -> list[tuple[float, int]] | None:
    ranks, units = [], set()
    for text in texts:
        if not (found := _RANGE.fullmatch("0" if text in ("none", "never", "zero") else text)):
            return None
        thousands = found[4] or (found[6] and float(found[3].replace(",", "")) < float(found[5].replace(",", "")))
        start = float(found[3].replace(",", "")) * (1000 if thousands else 1)
        ranks.append((start, -1 if found["below"] else 2 if found["above"] or found["more"] else int(bool(found[5]))))
        units.add((found["unit"] + (found["unit_after"] or "")).strip(" %").removesuffix("s"))
    return ranks if len(units - {""}) <= 1 else None


def _by_ladder(texts: list[str]) -> list[int] | None:
    return next(([rungs[text] for text in texts] for rungs in _RUNGS if rungs.keys() >= set(texts)), None)


def _by_degree(texts: list[str]) -> list[float] | None:
    """One quality and its opposite, each in degrees: "very unlikely" to "very likely"."""
    parts = []
    for text in texts:
        text = re.sub(r"^not (.+) at all$", r"not at all \1", text)
        text = re.sub(rf"^((?:dis)?agree) ({_DEGREE})$", r"\2 \1", text)
        found = re.fullmatch(rf"(?:({_DEGREE})(?: |$))?(.*)", text)
        parts.append((0.0, "") if re.fullmatch(_MIDDLE, text) or not found else (_DEGREES[found[1] or ""], found[2]))
    qualities = {quality for _, quality in parts if quality}

    def opposite(quality: str) -> str | None:
        stem = re.sub(r"^(dis|un|in|im|ir)", "", quality)
        other = "favor" if quality == "oppose" and "favor" in qualities else _OPPOSITES.get(quality, stem)
        return other if other != quality and (other in qualities or quality.startswith(("dis", "un"))) else None

    if len({opposite(quality) or quality for quality in qualities}) != 1:
        return None
    return [-degree if quality and opposite(quality) else degree for degree, quality in parts]
