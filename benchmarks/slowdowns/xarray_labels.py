"""Labels arrays of readings. Most label their stations by number, and a few by name."""

import numpy as np
import xarray
from driving import drive

READINGS = np.ones((20, 20))


def label(stations: np.ndarray) -> object:
    return xarray.DataArray(
        READINGS, {"source": stations, "target": stations}, ["source", "target"]
    )


drive(
    label,
    ordinary=lambda: np.arange(20),
    faulty=lambda: np.array([f"station {number}" for number in range(20)]),
)
