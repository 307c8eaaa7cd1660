"""ArviZ's container for a criterion, which it no longer has for WAIC. Importing this imports ArviZ."""

from dataclasses import dataclass
from typing import ClassVar

from arviz_stats.utils import ELPDData


@dataclass(kw_only=True, repr=False)
class ELPDDataWAIC(ELPDData):
    _kind: ClassVar[str] = "waic"
