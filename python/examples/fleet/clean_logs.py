"""Cleans the log of each device of a fleet, as one Dask task for each.

Usage: clean_logs.py LOG_DIRECTORY OUTPUT_DIRECTORY

A log is `DEVICE.csv`, with ISO 8601 timestamps in its first column. The output has each device's
repaired log and model, and `events.csv` for the whole fleet. The tasks run on local threads, or on
the cluster of an active `dask.distributed.Client` whose workers share both directories.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import dask
import pandas as pd

import tenslet


class FleetReport(NamedTuple):
    events: pd.DataFrame
    errors: dict[str, str]


def read_log(path: Path) -> pd.DataFrame:
    log = pd.read_csv(path, index_col=0, skipinitialspace=True)
    log = log[log.index.notna() | log.notna().any(axis=1)]
    times = pd.to_datetime(log.index.astype(str), format="ISO8601", utc=True, errors="coerce")
    if times.hasnans:
        label = log.index[times.isna()][0]
        raise ValueError(f"the first comma-separated field {label!r} is not an ISO 8601 time")
    return log.set_axis(times)


def clean_device(log_path: Path, device_directory: Path) -> pd.DataFrame | str:
    """Returns the events, or an error message, so that one invalid log does not stop the others."""
    try:
        result = tenslet.clean_series(read_log(log_path))
    except ValueError as error:
        return str(error)
    # Only the events return to the client. The readings stay with the worker.
    device_directory.mkdir(parents=True, exist_ok=True)
    result.repaired.to_csv(device_directory / "repaired.csv")
    result.model.save(device_directory / "model.tenslet")
    return result.events


def clean_fleet(log_directory: Path, output_directory: Path) -> FleetReport:
    tasks = {
        path.stem: dask.delayed(clean_device)(path, output_directory / path.stem)
        for path in sorted(log_directory.glob("*.csv"))
    }
    [outcomes] = dask.compute(tasks)
    errors = {device: item for device, item in outcomes.items() if isinstance(item, str)}
    tables = {device: item for device, item in outcomes.items() if device not in errors}
    if not tables:
        raise ValueError(f"{log_directory}: has no valid log. {errors or ''}")
    events = pd.concat(tables, names=["device"]).droplevel(1)
    events.to_csv(output_directory / "events.csv")
    return FleetReport(events, errors)


def main(log_directory: str, output_directory: str) -> None:
    events, errors = clean_fleet(Path(log_directory), Path(output_directory))
    print(events.groupby(["device", "kind"]).size().unstack(fill_value=0))
    if errors:
        sys.exit("\n".join(f"{device}: {message}" for device, message in errors.items()))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
