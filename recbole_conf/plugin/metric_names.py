"""From RecBole's way of writing a metric's name to ours."""

from recbole.evaluator import metrics as stock_metrics

from recbole_conf.metrics import keys


def our_key(written: str) -> str:
    """`RawECE@10` -> `raw_ece@10`. An unknown name stays as it is."""
    name, at, length = str(written).partition("@")
    ours = {_folded(known): known for known in keys.every_name()}
    return ours.get(_folded(name), name) + at + length


def is_ours_alone(written: str) -> bool:
    """Whether the catalogue has this metric and RecBole does not."""
    name = keys.name_of(our_key(written))
    return name in keys.every_name() and name not in map(str.lower, vars(stock_metrics))


def _folded(name: str) -> str:
    return name.replace("_", "").lower()
