"""The benchmarks' inputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def skewed(rows: int, dimensions: int, seed: int = 0, draw: int = 0) -> np.ndarray:
    """200 Gaussian towns of Zipf sizes and log-normal widths, over 5% of uniform noise.

    Each `draw` has other rows from the same towns.
    """
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 201)
    centres = random.uniform(0, 1000, (200, dimensions))
    widths = random.lognormal(1, 0.7, 200)
    random = np.random.default_rng([seed, draw]) if draw else random
    town = random.choice(200, rows, p=shares / shares.sum())
    points = centres[town] + random.normal(size=(rows, dimensions)) * widths[town, None]
    points[::20] = random.uniform(0, 1000, points[::20].shape)
    return points


def skewed_eps(rows: int, dimensions: int) -> float:
    """An eps that makes about four rows in five of `skewed` core, at 10 points."""
    return round({2: 0.15, 3: 0.7}[dimensions] * (1e7 / rows) ** (1 / dimensions), 3 + (rows > 1e7))


def other_columns(rows: int) -> dict:
    """Ten columns as a table of events has them. Three are text: few words, many, and all different."""
    random = np.random.default_rng(2)
    numbers = {
        name: random.integers(most, size=rows) for name, most in (("kind", 12), ("user", 10**5))
    }
    texts = {**numbers, "token": random.integers(10**15, size=rows)}
    return {
        **{
            name: pc.binary_join_element_wise(name, pa.array(values).cast("string"), "-")
            for name, values in texts.items()
        },
        "at": pa.array(1_700_000_000_000_000 + np.arange(rows) * 31_415, pa.timestamp("us", "UTC")),
        "speed": random.gamma(2, 5, rows).round(1),
        "heading": random.uniform(0, 360, rows),
        "price": random.lognormal(3, 1, rows).round(2),
        "count": random.poisson(3, rows),
        "device": random.integers(10**6, size=rows, dtype=np.int32),
        "is_paid": random.random(rows) < 0.3,
    }


def hotspot(rows: int, eps: float) -> np.ndarray:
    """`skewed`, with nine rows in ten moved into one ball of radius eps, on the edge of a town."""
    points, random = skewed(rows, 2), np.random.default_rng(1)
    moved = np.flatnonzero(random.random(rows) < 0.9)
    angles, radii = (
        random.uniform(0, 2 * np.pi, len(moved)),
        eps * np.sqrt(random.random(len(moved))),
    )
    points[moved] = points[1] + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return points


def vehicles(rows: int, count: int, eps: float) -> tuple[np.ndarray, np.ndarray]:
    """Fixes in random order, each about eps from its vehicle's home in `skewed`; and the vehicles."""
    random = np.random.default_rng(1)
    vehicle = random.integers(count, size=rows)
    return skewed(count, 2)[vehicle] + random.normal(size=(rows, 2)) * eps * 0.7, vehicle


def real(folder: Path, name: str, columns: list[str]) -> np.ndarray:
    table = pq.read_table(folder / "large" / f"{name}.parquet", columns=columns)
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(np.float64)


def wide(folder: Path, name: str) -> np.ndarray:
    """All the features of a real set. Those of the weather are standardised."""
    (path,) = folder.glob(f"*/{name}.*")
    table = getattr(pd, f"read_{path.suffix[1:]}")(path)
    labels = [column for column in table if column.startswith(("label", "station"))]
    points = np.ascontiguousarray(table.drop(columns=labels), float)
    return (
        (points - points.mean(axis=0)) / points.std(axis=0)
        if name.startswith("weather")
        else points
    )


def blobs(rows: int, dimensions: int, k: int, seed: int = 0) -> np.ndarray:
    """k Gaussians of unit width whose centres have a deviation of 3, so that they overlap in 2-D."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(rows, dimensions))
    points += random.normal(0, 3, (k, dimensions))[random.integers(k, size=rows)]
    return points


def planted(nodes, edges, groups, mixing=0.2, seed=0):
    """(edges, 2). Node i is in group i mod `groups`, and `mixing` of the edges ignore the groups."""
    random = np.random.default_rng(seed)
    source, target = random.integers(0, nodes, (2, edges))
    inner = random.random(edges) > mixing
    return np.column_stack(
        [source, np.where(inner, target // groups * groups + source % groups, target)]
    )


def filaments(rows, dimensions, seed=7):
    """Forty noisy curves of unequal weight and width in the unit cube, over 2% of uniform noise."""
    random = np.random.default_rng(seed)
    controls, widths = random.random((3, 40, dimensions)), random.lognormal(-5, 0.6, (40, 1))
    curve = random.choice(40, rows, p=random.dirichlet(np.full(40, 2)))
    along = random.random((rows, 1)) / 2
    points = (1 - along) ** 2 * controls[0, curve] + 2 * along * (1 - along) * controls[1, curve]
    points += along**2 * controls[2, curve] + random.normal(size=points.shape) * widths[curve]
    points[::50] = random.random(points[::50].shape)
    return points


def embeddings(rows, dimensions, seed=7):
    """Thirty overlapping topics in 16 hidden dimensions, bent into many, with noise on every axis."""
    random = np.random.default_rng(seed)
    topics, bend = random.normal(size=(30, 16)), random.normal(size=(16, dimensions)) / 4
    hidden = topics[random.choice(30, rows, p=random.dirichlet(np.full(30, 2)))]
    hidden += random.normal(size=hidden.shape) * 0.6
    return np.tanh(hidden @ bend) + random.normal(size=(rows, dimensions)) * 0.1
