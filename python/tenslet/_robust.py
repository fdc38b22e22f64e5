"""Tucker fits that weight the entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._inputs import Array, NamedRanks, as_array
from ._masks import as_frame, get_mask_bytes, split_mask
from ._model import TuckerFit, pack_tucker
from ._modes import Mode, resolve_mode, resolve_ranks
from ._solver import Init, Progress, as_initial_factors, run_solver

__all__ = ["Cleaned", "Noise", "RobustFit", "reweighted_l1_hooi", "robust_tucker"]


class Noise(NamedTuple):
    """The noise that a robust fit estimated, in the units of the data, as C's `tlet_noise`.

    In a typical slab, its standard deviation is `floor + slope * level`, where the level is the
    distance from `centre` of the reading or of the fit, whichever is less. A fit returns a `slope`
    of 0, and each slab's factor in `RobustFit.scales`. A residual of size `limit` has half its
    weight, and those above `gross` were rejected from the first iteration.
    """

    centre: complex
    floor: float
    slope: float
    limit: float
    gross: float


class _CleanedFields(NamedTuple):
    cleaned: Array
    scores: Array


class Cleaned(_CleanedFields):
    """The pair `(cleaned, scores)` for new readings, with the attribute `repaired`.

    Attributes:
        cleaned: The fit, without outliers and gaps.
        scores: Each leave-one-out residual in standard deviations; 0 if missing.
        repaired: The readings, with only those that are missing or score above 6 replaced.
    """

    repaired: Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustFit(TuckerFit):
    """A `TuckerFit` whose `to_tensor()` is the clean signal, with diagnostics of the readings.

    Its `objective` is the mean weight of the observed entries, and its `error` is that of the
    weighted entries.

    Attributes:
        repaired: The readings, with only those that are missing or score above 6 replaced by the
            model's values. The others are unchanged.
        scores: For each entry, its leave-one-out residual in standard deviations; 0 if missing.
        health: For each mode, a value for each slab: 1 if its residuals are as large as the median
            slab's, and nearer to 0 the larger they are (noisy, stuck) or the smaller (dead).
        noise: The noise in a typical slab.
        scales: For each mode, the relative noise scale of each slab. An entry's noise has the
            standard deviation `noise.floor` times the scales of its slabs.
    """

    scores: Array
    health: list[Array]
    noise: Noise
    repaired: Array
    scales: Sequence[Array] = ()  # The default serves pickles that have none.

    def clean(self, frame: ArrayLike, mode: Mode, *, mask: ArrayLike | None = None) -> Cleaned:
        """Fits new readings as a combination of the slabs of `mode`, without outliers and gaps.

        Args:
            frame: Readings of the model's shape without `mode`, or any number of such frames
                stacked along `mode`.
            mode: The mode that indexes the frames, usually time.
            mask: True where a reading is missing.
        """
        mode = _native.parse_index("mode", resolve_mode("mode", mode, frame), len(self.factors))
        x = as_frame(frame, mask)
        model = pack_tucker(self, x)
        x = x.astype(model[1].dtype, copy=False)
        is_stack = x.ndim == len(self.factors)
        stack = np.moveaxis(x, mode, 0) if is_stack else x[None]
        frames = [stack[index, ...] for index in range(len(stack))]
        noise = self.noise.centre.real, self.noise.centre.imag, *self.noise[1:]
        scales = [scale for mode_scales in self.scales for scale in mode_scales.tolist()]
        cleaned, scores, repaired = (
            np.moveaxis(output, 0, mode) if is_stack else output[0]
            for output in _native.clean_frames(model, noise, scales, frames, stack.shape, mode)
        )
        result = Cleaned(cleaned, scores)
        result.repaired = repaired
        return result

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return super()._from_fields(fields | {"noise": Noise(*fields["noise"])})


def robust_tucker(
    x: ArrayLike,
    ranks: NamedRanks,
    *,
    mask: ArrayLike | None = None,
    init: Init | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> RobustFit:
    """A Tucker model of readings with outliers and gaps, by least squares on the inliers.

    Slabs may differ in unit, offset and noise. A score above 6 marks an outlier.

    Args:
        x: A tensor of any order. Entries that are masked or not finite are missing.
        ranks: An upper bound on the rank of each mode, or one for all.
        mask: True where a reading is missing, as in `numpy.ma`. TensorLy's masks are the inverse.
        init: The initial model, as in `hooi`.
        max_iter: The maximum number of iterations; 100 by default.
        tol: Once the residual threshold is final, stop when the weighted squared residuals change
            by at most 10 times the square root of this; 1e-8 by default.
        progress: True for a tqdm bar, or a function of the iteration and the inlier fraction.
    """
    ranks = resolve_ranks(ranks, x)
    x, missing = split_mask("x", x, mask)
    arguments = x, get_mask_bytes(missing), ranks, as_initial_factors(init, x.dtype)
    (core, factors, report), findings, (real, imaginary, *sizes) = run_solver(
        "robust_tucker", _native.robust_tucker, arguments, max_iter, tol, progress
    )
    noise = Noise(complex(real, imaginary) if x.dtype.kind == "c" else real, *sizes)
    weights, scores, health, repaired, scales = findings
    fields: tuple[Any, ...] = "robust_tucker", core, factors, *report, weights
    return RobustFit(
        *fields, scores=scores, health=health, noise=noise, repaired=repaired, scales=scales
    )


def reweighted_l1_hooi(
    x: ArrayLike,
    ranks: NamedRanks,
    *,
    alpha: ArrayLike | None = None,
    init: Init | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    progress: Progress = False,
) -> TuckerFit:
    """Algorithm 1 of Tountas and others: repeated `l1_hooi` on reweighted data.

    The result's `weights` measure how much of each entry's fibers lies in the span of the factors.
    That grows with their norm, so a large outlier gets a HIGH weight. To find or remove outliers,
    use `robust_tucker`.

    `alpha` is the importance of each mode; they are equal by default. `tol` bounds the sum of the
    weights' squared changes. The other arguments are as in `hooi`.
    """
    ranks = resolve_ranks(ranks, x)
    x, mode_weights = as_array("x", x), []
    if alpha is not None:
        alpha = as_array("alpha", alpha, 1)
        if alpha.shape != (x.ndim,) or alpha.dtype.kind == "c":
            raise ValueError(f"alpha: must be {x.ndim} real numbers, one for each mode")
        mode_weights = alpha.tolist()
    arguments = x, mode_weights, ranks, as_initial_factors(init, x.dtype)
    (core, factors, report), weights = run_solver(
        "reweighted_l1_hooi", _native.reweighted_l1_hooi, arguments, max_iter, tol, progress
    )
    fields: tuple[Any, ...] = "reweighted_l1_hooi", core, factors, *report, weights
    return TuckerFit(*fields)
