"""A choice of K in at most three sentences: what was found, how sure it is, and what to do."""

from collections.abc import Callable, Sequence

from mixtab.checks import Checks
from mixtab.choosing.clusters import PREDICTIVE
from mixtab.choosing.rule import Choice, Verdict
from mixtab.errors import joined


def put_into_words(
    verdict: Verdict,
    fitted: Sequence[int],
    criterion: str,
    check: Callable[[int], Checks],
    finds_dependence: bool,
    note: str = "",
) -> tuple[Choice, str]:
    """The choice and its reason. `note` is a further sentence, which is added if there is room."""
    rule = _rule(verdict, criterion)
    sentences = [f"{rule}.", *_doubt(verdict, fitted, criterion.upper(), check, finds_dependence), note]
    continuum = verdict.doubt == "continuum" or (verdict.basis == "one group" and verdict.segments > 0)
    # That a cloud is a single group is as settled as any other number.
    settled = verdict.basis != "only" and (not verdict.doubt or (verdict.k == 1 and verdict.doubt == "continuum"))
    choice = Choice(verdict.k, settled, rule, verdict.predictive_k, continuum)
    return choice, " ".join([sentence for sentence in sentences if sentence][:3])


def _rule(verdict: Verdict, criterion: str) -> str:
    k, name = verdict.k, criterion.upper()
    if verdict.basis == "only":
        return f"Only K={k} was fitted, so nothing was compared"
    if verdict.basis == "one group":
        found = "The rows form a single group, since no split explains more than the links between columns do"
        return found if k == 1 else f"{found}, and K={k} is the smallest K tried"
    if verdict.basis == "dependence":
        return f"K={k} describes the table best once columns may be related within clusters"
    if verdict.basis == "shape":
        return f"K={k} is enough to account for how the columns go together"
    if verdict.basis == "diminishing":
        return f"K={k} captures most of the structure, and a further cluster adds little to it"
    rule = f"K={k} has the lowest {name}"
    if criterion in PREDICTIVE:
        rule = f"K={k} is the smallest K that predicts new rows as well as any other, by {name}"
    if verdict.passed_over:
        rule += f" (K={joined(verdict.passed_over)} had more clusters than the table can tell apart)"
    return rule


def _doubt(
    verdict: Verdict, fitted: Sequence[int], name: str, check: Callable[[int], Checks], finds_dependence: bool
) -> list[str]:
    k, relate = verdict.k, 'Allow for that with mt.Schema(schema, related="auto").'
    match verdict.doubt:
        case "largest":
            return [f"It is the largest K tried, so there may be more: sweep again up to K={k + 3}."]
        case "gap":
            below, above = max((o for o in fitted if o < k), default=k), min(o for o in fitted if o > k)
            untried = [other for other in range(below, above) if other not in fitted]
            span = joined(untried) if len(untried) < 4 else f"{untried[0]} to {untried[-1]}"
            return [f"The number is not settled, because nothing was fitted at K={span}: sweep again with those."]
        case "smallest":
            return ["Fewer clusters may do as well: sweep again from K=1."]
        case "continuum" if k == 1:
            offer = f"sweep.choose({verdict.segments}) cuts" if verdict.segments in fitted else "a larger K cuts"
            return [
                "The table is a continuum: rows differ by degree, with no gaps between them.",
                f"If you need segments, {offer} it into useful ones.",
            ]
        case "continuum":
            return [
                "The table is a continuum, so these are useful segments rather than natural groups.",
                _mend(check(min(fitted)), "") or "Choose another K if it suits your purpose better.",
            ]
        case "dependence":
            return [
                "The number is not settled, because fewer clusters would do if columns were related within them.",
                "Keep these clusters if they make sense to you." if finds_dependence else relate,
            ]
        case "shape":
            mends = joined(f"{column!r} (try {family})" for column, family in list(verdict.families.items())[:3])
            return [
                f"The number is not settled, because some clusters only make up for the shape of {mends}.",
                "Change the schema and sweep again.",
            ]
        case "outliers":
            return [
                "The number is not settled, because the smallest cluster only gathers scattered, unusual rows.",
                "Look at its exemplars, and correct them or give their columns the family 'student_t'.",
            ]
        case "misfit":
            more = f"{name} would take K={verdict.predictive_k}, but further clusters mostly patch"
            if verdict.predictive_k <= k:
                more = "Some clusters may only patch"
            return [
                f"{more} what the model gets wrong, so the number is not settled.",
                _mend(check(k), "" if finds_dependence else relate)
                or "Compare its neighbours with sweep.plot_flow(), and keep the K that is most useful.",
            ]
    if verdict.basis == "dependence" and not finds_dependence and not check(k).flagged_pairs.empty:
        return ["The schema treats related columns as independent.", relate]
    if verdict.basis != "only" and verdict.predictive_k > k:
        return [f"{name} would take K={verdict.predictive_k}, but the further clusters only patch small misfits."]
    return []


def _mend(checks: Checks, for_pairs: str) -> str:
    if not checks.flagged_pairs.empty:
        first = checks.flagged_pairs.iloc[0]
        related = f"Columns such as {first['first']!r} and {first['second']!r} are related within clusters"
        return f"{related}: {for_pairs[0].lower()}{for_pairs[1:]}" if for_pairs else ""
    if checks.flagged_columns.empty:
        return ""
    columns = joined(map(repr, checks.flagged_columns["column"][:3]))
    return f"Another family for {columns} may help; a fit's improve() finds it."
