"""The Dask examples give the results of serial code."""

import dask
import numpy as np
import pandas as pd
import pytest
from fleet.clean_logs import clean_fleet
from fleet.merge_streams import fit_recordings
from generators import generate_gaussian
from logs import create_flat_table, generate_faulty_readings
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import tenslet


def test_each_log_is_cleaned_and_an_invalid_one_is_reported(tmp_path):
    table = create_flat_table(generate_faulty_readings()).tz_localize("UTC").round(3)
    logs = {f"device-{row}": table.drop(table.index[row]) for row in range(5, 10)}
    for device, log in {**logs, "invalid": table.assign(status="OK")}.items():
        log.to_csv(tmp_path / f"{device}.csv")
    (tmp_path / "semicolons.csv").write_text("time;t\n2026-03-01;1\n")

    with dask.config.set(scheduler="threads"):
        events, errors = clean_fleet(tmp_path, output_directory := tmp_path / "output")
    assert list(errors) == ["invalid", "semicolons"] and "column 'status'" in errors["invalid"]
    assert "'2026-03-01;1' is not an ISO 8601 time" in errors["semicolons"]
    assert len(pd.read_csv(output_directory / "events.csv")) == len(events)
    for device, log in logs.items():
        expected = tenslet.clean_series(log)
        assert_frame_equal(events.loc[device].reset_index(drop=True), expected.events)
        repaired = pd.read_csv(output_directory / device / "repaired.csv", index_col=0)
        assert_allclose(repaired, expected.repaired)
        assert tenslet.load(output_directory / device / "model.tenslet").columns.equals(log.columns)


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_merged_streams_find_the_tone_of_each_recording(scheduler, tmp_path):
    rng, frequencies = np.random.default_rng(0), [0.11, 0.27, 0.4]
    tones = np.exp(2j * np.pi * np.outer(frequencies, np.arange(32)))
    signatures = generate_gaussian(rng, (3, 8), complex)[..., None] * tones[:, None]
    for index in range(9):
        blocks = generate_gaussian(rng, (20, 1, 1), complex) * signatures[index % 3]
        np.save(tmp_path / f"{index}.npy", blocks + generate_gaussian(rng, blocks.shape, complex))
    with dask.config.set(scheduler=scheduler, num_workers=2):
        fit = fit_recordings(tmp_path, 5)
    assert_allclose(np.sort(fit.frequencies), frequencies, atol=1e-3)
