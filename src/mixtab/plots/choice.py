"""How figures word a sweep's choice, so that none presents an unsettled one as the answer."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mixtab.sweeps import Sweep


def verdict(sweep: "Sweep") -> str:
    name = sweep.criterion.upper()
    if len(sweep) == 1:
        return f"Only K={sweep.best_k} was fitted, so nothing was compared"
    if sweep.settled:
        return f"{name} chooses K={sweep.best_k}"
    return f"K is not settled: {name} is still improving at the largest K fitted"


def chosen_k(sweep: "Sweep") -> int | None:
    return sweep.best_k if sweep.settled and len(sweep) > 1 else None


def failure_note(sweep: "Sweep") -> str:
    failed = ", ".join(map(str, sorted(sweep.failures)))
    return f"K={failed} failed; sweep.failures says why." if failed else ""
