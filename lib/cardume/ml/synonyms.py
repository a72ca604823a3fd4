"""The params that have one name in MLlib and another in Cardume."""

from typing import Any

from pyspark.ml.param import Param

from cardume.metrics import DEFAULT_METRIC
from cardume.ml.options import to_init_mode
from cardume.ml.params import StageParams
from cardume.options.shared import AUTO

_OUR_NAMES = {"distanceMeasure": "metric", "initMode": "init"}  # for MLlib's params
_SYNONYMS = _OUR_NAMES | {ours: theirs for theirs, ours in _OUR_NAMES.items()}


class TwoNames(StageParams):
    """MLlib and Cardume have different names for some settings, and both names work."""

    def _set(self, **values: Any) -> Any:
        """Set params, and clear their synonyms. If both names are given, MLlib's wins."""
        for name, value in sorted(values.items(), key=lambda item: item[0] in _OUR_NAMES):
            super()._set(**{name: value})
            if name in _SYNONYMS:
                self.clear(self.getParam(_SYNONYMS[name]))
        return self

    def copy(self, extra: Any = None) -> Any:
        """Return a copy, with the params in `extra` set last so that they hold under either name."""
        own = {param.name: value for param, value in (extra or {}).items() if param in self.params}
        return super().copy(extra)._set(**own)

    def getOrDefault(self, param: str | Param[Any]) -> Any:
        """Return a param's value or its default. Both names of a setting give the same value."""
        name = param if isinstance(param, str) else param.name
        if name not in _SYNONYMS:
            return super().getOrDefault(param)
        theirs = name if name in _OUR_NAMES else _SYNONYMS[name]
        value = super().getOrDefault(theirs if self.isSet(theirs) else _OUR_NAMES[theirs])
        if name == "initMode":
            return to_init_mode(value)
        if name == "distanceMeasure" and value == AUTO:  # which MLlib does not know
            return DEFAULT_METRIC.name
        return "kmeans-parallel" if value == "k-means||" else value
