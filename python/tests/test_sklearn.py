"""`tenslet.sklearn.SeriesCleaner`."""

import numpy as np
import pytest
from logs import create_flat_table, create_table, generate_faulty_readings, generate_readings
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import tenslet
from tenslet.sklearn import SeriesCleaner

X = generate_faulty_readings()
TABLE = create_flat_table(X)


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
def test_estimator_checks_pass():
    estimator_checks.check_estimator(SeriesCleaner())


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_pandas_checks_pass(check):
    check("SeriesCleaner", SeriesCleaner())


def test_output_has_the_input_rows_and_the_fitted_columns():
    table = TABLE.drop(TABLE.index[70:75]).astype({"e": "Float64"})
    cleaner = SeriesCleaner().set_output(transform="pandas").fit(table)
    expected = tenslet.clean_series(table).model.clean(table).repaired.loc[table.index]
    assert_frame_equal(cleaner.transform(table.iloc[:, ::-1]), expected.astype(float))
    with pytest.raises(ValueError, match="lacks columns of the model: 'f'"):
        cleaner.transform(table.iloc[:, 1:])


def test_multiindex_columns_are_modes_also_for_a_later_array():
    table = create_table(X)
    cleaner = SeriesCleaner().fit(table)
    assert cleaner.model_.frame_shape == (3, 2)
    assert_array_equal(cleaner.transform(table.to_numpy()), cleaner.transform(table.iloc[:, ::-1]))


def test_masked_readings_are_missing():
    matrix = TABLE.to_numpy()
    masked = np.ma.array(np.nan_to_num(matrix, nan=50.5), mask=np.isnan(matrix))
    assert_array_equal(SeriesCleaner().fit_transform(masked), SeriesCleaner().fit_transform(matrix))


def test_pipeline_predicts_from_faulty_readings():
    target = generate_readings().sum((1, 2))
    pipeline = make_pipeline(SeriesCleaner(), LinearRegression()).set_output(transform="pandas")
    grid = {"seriescleaner__threshold": [5, 8]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(2), error_score="raise")
    assert search.fit(TABLE, target).score(TABLE, target) > 0.99
    assert list(search.best_estimator_[-1].feature_names_in_) == list(TABLE.columns)
