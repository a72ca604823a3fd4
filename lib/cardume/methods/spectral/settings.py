"""The options and settings of spectral clustering."""

from dataclasses import dataclass

from cardume.options.kinds import number, one_of, whole_number
from cardume.options.option import Kind, Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import NEIGHBORS, RECALL, SEED, UNWEIGHTED_EDGES

SPECTRAL_K = Option(
    "k",
    Kind(
        "a whole number from 1 to 2,000, or auto",
        lambda value: (
            "auto" if str(value).lower() == "auto" else whole_number(1, 2_000).convert(value)
        ),
        "N|auto",
        "int | str",
    ),
    "the number of clusters; auto chooses it from the components, eigenvalues and eigenvectors",
    required=True,
)
LAPLACIAN = Option(
    "laplacian",
    one_of("symmetric", "random-walk", "unnormalized"),
    "the matrix whose eigenvectors are grouped: I − D^−½ A D^−½, I − D⁻¹A, or D − A",
    "symmetric",
)
REGULARIZATION = Option(
    "regularization",
    number(0, 1e6),
    "add this multiple of the mean degree to every degree; default: 0.25 for an edge list, else 0",
)


@dataclass(frozen=True, kw_only=True)
class SpectralSettings(MetricSettings):
    """The settings of spectral clustering."""

    k: int | str | None = setting(SPECTRAL_K)
    laplacian: str = setting(LAPLACIAN)
    regularization: float | None = setting(REGULARIZATION)
    neighbors: int = setting(NEIGHBORS)
    unweighted: bool = setting(UNWEIGHTED_EDGES)
    recall: float | None = setting(RECALL)
    seed: int = setting(SEED)


def default_regularization(laplacian: str, has_edges: bool) -> float:
    """Return 0 where regularisation does harm, as on points, or only shifts eigenvalues, as of D − A."""
    return 0.25 if has_edges and laplacian != "unnormalized" else 0.0
