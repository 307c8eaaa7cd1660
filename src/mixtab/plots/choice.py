"""How figures word a sweep's choice, so that none presents an unsettled one as the answer."""

from mixtab.results.sweep import SweepResult


def verdict(sweep: SweepResult) -> str:
    name = sweep.criterion.upper()
    if sweep.chosen_k:
        return f"The analyst chose K={sweep.chosen_k}; mixtab suggests K={sweep.choice.k}"
    if len(sweep) == 1:
        return f"Only K={sweep.best_k} was fitted, so nothing was compared"
    if sweep.settled:
        return f"{name} chooses K={sweep.best_k}"
    return f"K is not settled: {name} is still improving at the largest K fitted"


def chosen_k(sweep: SweepResult) -> int | None:
    return sweep.best_k if sweep.chosen_k or (sweep.settled and len(sweep) > 1) else None


def failure_note(sweep: SweepResult) -> str:
    failed = ", ".join(map(str, sorted(sweep.failures)))
    return f"K={failed} failed; sweep.failures says why." if failed else ""
