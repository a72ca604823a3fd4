"""How far new rows have moved from those that a model was trained on."""

from typing import Any

import numpy as np
import pyarrow as pa

from cardume.numeric.arrays import Floats, Ints

_SUMMARISED = 100  # clusters


def measure_drift(
    rows: Ints, total: int, misfits: int, trained: Floats, trained_misfits: float, numbers: Ints
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return columns for the table of clusters, and statistics for the summary."""
    shares = rows / max(total, 1)
    outside = abs(shares.sum() - trained.sum()) if total else 0  # noise, if the method has any
    statistics = {
        "misfit_share": misfits / max(total, 1),
        "training_misfit_share": trained_misfits,
        "moved_share": float(abs(shares - trained).sum() + outside) / 2 if total else 0.0,
        "clusters": [
            {
                "cluster": int(numbers[at]),
                "share": float(shares[at]),
                "training_share": float(trained[at]),
            }
            for at in np.sort(np.argsort(-np.maximum(shares, trained), kind="stable")[:_SUMMARISED])
        ],
    }
    return {"share": pa.array(shares), "training_share": pa.array(trained)}, statistics
