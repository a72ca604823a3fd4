"""Every method, by the name of its command."""

from typing import Any

from cardume.methods.bisecting.spec import BisectingMethod
from cardume.methods.communities.spec import CommunitiesMethod
from cardume.methods.components.spec import ComponentsMethod
from cardume.methods.dbscan.spec import DBSCANMethod
from cardume.methods.hdbscan.spec import HDBSCANMethod
from cardume.methods.hierarchical.spec import HierarchicalMethod
from cardume.methods.kmeans.spec import KMeansMethod
from cardume.methods.kmedoids.spec import KMedoidsMethod
from cardume.methods.mixture.spec import MixtureMethod
from cardume.methods.mst.spec import MSTMethod
from cardume.methods.neighbor_graph.spec import NeighborGraphMethod
from cardume.methods.spec import Method
from cardume.methods.spectral.spec import SpectralMethod

METHODS: dict[str, Method[Any]] = {
    method.name: method
    for method in (
        DBSCANMethod(),
        KMeansMethod(),
        BisectingMethod(),
        KMedoidsMethod(),
        MixtureMethod(),
        HierarchicalMethod(),
        MSTMethod(),
        HDBSCANMethod(),
        SpectralMethod(),
        CommunitiesMethod(),
        ComponentsMethod(),
        NeighborGraphMethod(),
    )
}
