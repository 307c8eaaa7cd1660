"""Tell an ID from a measurement. Names come as lower-case words with spaces between them."""

import re

import numpy as np

MOST_CODES = 50  # an ID with more values than this names things rather than groups of them
_FEWEST_UNITS = 8

_PERSON = (
    "customer|cust|client|user|patient|pat|subject|subj|person|pers|member|respondent|resp|employee|emp|student|"
    "participant|individual|child|household|hh|family|fam|animal"
)
_OWNER = f"{_PERSON}|account|acct|order|row|record|rec|case|sample|invoice|transaction|visit|session|study|survey"
_ID = rf"(.* )?(({_OWNER})?id|uu?id|guid|identifier|seqn|pidp?|zip( ?code)?|post(al)? ?code)( \d+)?|id .*"
_NUMBERED = rf"(.* )?({_OWNER}|serial|seq|id) ?(no|nr|num|number|key|code)"
# Names that a measurement might have too, so they count only when hardly any value repeats.
_SERIAL = rf".*(\bno|nr|number|num|code|key)|{_OWNER}|index|idx|obs|observation|serial|seq\w*|ref|(tele)?phone|#"
_WORD_IN_ID = r".*(oid|paid|caid|valid|acid|fluid|lipid|covid|liquid|solid|hybrid|\b([lmrs]?aid|grid|rapid|[kbm]id))"
_OF_A_UNIT = rf"(.* )?({_PERSON}|case) ?(id|no|nr|num|number|key|code)?( \d+)?|[pu]?id|pidp|seqn|id ?(no|nr|num|code)"


def has_id_name(name: str, n_distinct: int, has_digits: bool = True) -> bool:
    is_unit = has_digits and n_distinct >= _FEWEST_UNITS and re.fullmatch(rf"(?!child|family|h)({_PERSON})", name)
    return bool(is_unit or re.fullmatch(_ID, name) or (n_distinct > MOST_CODES and re.fullmatch(_NUMBERED, name)))


def is_id(name: str, distinct: np.ndarray, n_filled: int) -> bool:
    """For a column of whole numbers."""
    ends_in_id = name.endswith("id") and not re.fullmatch(_WORD_IN_ID, name)
    hardly_repeats = len(distinct) >= 0.95 * n_filled
    return (
        has_id_name(name, len(distinct))
        or (ends_in_id and (hardly_repeats or len(distinct) > MOST_CODES))
        or (hardly_repeats and re.fullmatch(_SERIAL, name) is not None)
    )


def never_repeats(distinct: np.ndarray) -> bool:
    """Whether the whole numbers lie so close that, were they measured, some would be equal: the birthday problem."""
    if len(distinct) < 50:
        return False
    ordered = np.sort(distinct)
    step = np.gcd.reduce(np.diff(ordered).astype(np.int64))
    expected_ties = np.sum(10 * step / (ordered[10:] - ordered[:-10])) / 2
    return bool(expected_ties > 12)


def why_skipped(header: str, name: str, n_distinct: int, n_filled: int) -> str:
    """Nothing for an ID with few values, such as a shop's, which is a label."""
    counts = f"{n_distinct:,} distinct values in {n_filled:,} rows"
    is_unit = re.fullmatch(_OF_A_UNIT, name) and n_distinct >= _FEWEST_UNITS
    if not is_unit and n_distinct <= min(MOST_CODES, n_filled / 2):
        return ""
    if n_distinct > 0.9 * n_filled or re.search("zip|post", name):
        return f"an ID: {counts}"
    return f"an ID that repeats: {counts}; if rows with one value belong together, pass unit={header!r}"
