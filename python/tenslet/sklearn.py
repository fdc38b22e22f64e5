"""A scikit-learn transformer. `import tenslet` does not import this module."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._inputs import Array, is_instance
from ._masks import fill_masked
from ._series import clean_series

__all__ = ["SeriesCleaner"]


class SeriesCleaner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills gaps and replaces outliers, by a model that `tenslet.clean_series` fits.

    Rows are frames in time order, so split them with `TimeSeriesSplit` and do not shuffle them. A
    repair uses the rows on both sides of it, within one call of `transform`.

    The output has the rows of the input and the columns of `fit`, which are matched by name. A
    column with no reading in `fit` may stay NaN.

    Args:
        threshold: The score above which a reading is replaced.
        replace_segments: Whether decisive stuck, noisy, offset and drifting segments are replaced.
        frequency: As in `clean_series`. By default, only an index of times or durations is used.

    Attributes:
        model_: The fitted `tenslet.SeriesModel`.
    """

    def __init__(
        self,
        *,
        threshold: float = _native.OUTLIER_THRESHOLD,
        replace_segments: bool = True,
        frequency: Any = None,
    ) -> None:
        self.threshold = threshold
        self.replace_segments = replace_segments
        self.frequency = frequency

    def fit(self, X: Any, y: object = None) -> Self:
        """Fits the model to a matrix or a DataFrame. `y` is ignored."""
        X = self._validate_input(X, reset=True)
        self.model_ = clean_series(X, **self._get_options(X)).model
        return self

    def transform(self, X: Any) -> Array:
        """The repaired readings."""
        check_is_fitted(self)
        columns = self.model_.columns
        if columns is not None and is_instance(X, "pandas", "DataFrame"):
            from ._columns import match_columns

            X = X.iloc[:, np.argsort(match_columns(X.columns, columns))]
        X = self._validate_input(X, reset=False)
        if columns is not None and isinstance(X, np.ndarray):
            import pandas

            X = pandas.DataFrame(X, columns=columns)
        result = self.model_.clean(X, **self._get_options(X))
        return result._layout.select_input_rows(result._layout.unwrap_entries(result.repaired))

    def _validate_input(self, X: Any, *, reset: bool) -> Any:
        # A DataFrame keeps its index, and `clean_series` names a column that is not numeric.
        if is_instance(X, "pandas", "DataFrame"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ma.MaskedArray):
            X = fill_masked("X", X, None)
        dtypes = [np.float64, np.float32]
        return validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite=False)

    def _get_options(self, X: Any) -> dict[str, Any]:
        options: dict[str, Any] = self.get_params()
        if self.frequency is None and is_instance(X, "pandas", "DataFrame"):
            from ._time_grid import has_timestamps

            # scikit-learn's splitters leave row numbers in the index.
            options["frequency"] = None if has_timestamps(X.index) else False
        return options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
