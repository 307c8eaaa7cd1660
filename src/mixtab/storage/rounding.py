"""Rounds large arrays of draws to a small part of their own spread, which lets them compress several times over."""

from dataclasses import dataclass

import numpy as np

_EXACT_BYTES = 1_200_000  # an array up to this size is kept as it is, and draws are brought down to about it
_FEWEST_BITS = 2.5
_NORMAL_ENTROPY = np.sqrt(2 * np.pi * np.e)  # a normal rounded to steps of sd * this / 2**bits takes so many bits
_STEPS_PER_SD = 128


def rounded_by_row(log_likelihood: np.ndarray) -> np.ndarray:
    """By chain, draw and row. Steps are powers of two, so that the last bytes of each value are zero."""
    if log_likelihood.nbytes <= 10 * _EXACT_BYTES:
        return log_likelihood
    sd = log_likelihood[0, :200].std(0)
    step = np.exp2(np.floor(np.log2(np.where(sd > 1e-100, sd, 1e-100) / _STEPS_PER_SD)))
    steps = log_likelihood / step
    return np.multiply(np.rint(steps, out=steps), step, out=steps)


@dataclass(frozen=True, eq=False)
class CompactDraws:
    """Every draw, with few digits. Their errors cancel in a mean, so this loses far less than fewer draws would."""

    codes: np.ndarray
    centre: np.ndarray
    step: np.ndarray

    @classmethod
    def of(cls, draws: np.ndarray) -> "CompactDraws":
        """The last axis runs over the parameters."""
        flat = draws.reshape(-1, draws.shape[-1])
        if draws.nbytes <= _EXACT_BYTES or len(flat) == 1:
            return cls(draws, np.zeros(1), np.ones(1))
        centre, kind = flat.mean(0), np.int16 if 2 * draws.size <= _EXACT_BYTES else np.int8
        bits = max(8 * _EXACT_BYTES / draws.size, _FEWEST_BITS)
        finest = np.abs(flat - centre).max(0) / np.iinfo(kind).max
        step = np.maximum(flat.std(0) * _NORMAL_ENTROPY / 2**bits, finest + 1e-300)
        codes = np.rint((draws - centre) / step).astype(kind)
        return cls(codes, centre - step * codes.reshape(flat.shape).mean(0), step)

    def restored(self) -> np.ndarray:
        return self.centre + self.step * self.codes
