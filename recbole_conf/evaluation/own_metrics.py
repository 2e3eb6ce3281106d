"""Users' own metrics, which extend RecBole's `AbstractMetric`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from recbole_conf.core.errors import UserError
from recbole_conf.core.own_code import answer_of
from recbole_conf.metrics import keys
from recbole_conf.settings.sections import Settings

if TYPE_CHECKING:
    from recbole.evaluator.collector import DataStruct


def own_metrics(names: Collection[str], data: "DataStruct", settings: Settings) -> dict[str, float]:
    """Those among `names` whose arrays are there. Each key is the class's name, with any list length."""
    config = defaultdict(lambda: None, settings.flat() | {"metric_decimal_place": 15})
    values: dict[str, float] = {}
    for metric in map(keys.metric_of, names):
        if metric.own_class and all(need in data for need in metric.own_class.metric_need):
            found = answer_of(metric.own_class(config), "calculate_metric", data)
            if not isinstance(found, Mapping) or len({keys.name_of(str(key)) for key in found}) > 1:
                raise UserError(
                    f"{metric.own_class.__name__}.calculate_metric must give a dictionary for one metric, "
                    f"such as {{'{metric.name}@10': 0.5}}."
                )
            values |= {
                metric.name + "".join(key.partition("@")[1:]): float(value) for key, value in found.items()
            }
    return values
