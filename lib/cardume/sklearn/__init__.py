"""scikit-learn's clustering estimators, on Cardume's algorithms. Change the import, and keep the rest.

    DBSCAN, HDBSCAN              dense regions, and noise
    KMeans, KMedoids             k clusters around centres
    GaussianMixture              soft clusters
    AgglomerativeClustering      a tree of merges, and a cut of it
    SpectralClustering           shapes among points

Each has the parameters and the fitted attributes of its namesake. A value that Cardume does not
support raises an `InputError`, a `ValueError`, that names the parameter. Hints that cannot change an
exact result, such as `algorithm` and `leaf_size`, are accepted. Clusters are numbered from 0 by falling
size. They need the extra `sklearn`, and no JVM.

Examples
--------
>>> from cardume.sklearn import DBSCAN
>>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [2], [8], [9], [50]]).tolist()
[0, 0, 0, 1, 1, -1]
"""

from cardume.errors import require_extra

require_extra("sklearn", "sklearn", "cardume.sklearn")

from cardume.sklearn.centres import KMeans, KMedoids  # noqa: E402
from cardume.sklearn.density import DBSCAN, HDBSCAN  # noqa: E402
from cardume.sklearn.hierarchy import AgglomerativeClustering  # noqa: E402
from cardume.sklearn.mixture import GaussianMixture  # noqa: E402
from cardume.sklearn.spectral import SpectralClustering  # noqa: E402

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "GaussianMixture",
    "KMeans",
    "KMedoids",
    "SpectralClustering",
]
