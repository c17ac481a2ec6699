"""What each order gives when nothing disturbs it, worked out without the engine."""

from tests.chaos.workload import CHILDREN, PARCELS, kind_of


def result_of(order):
    match kind_of(order):
        case "plain":
            return _labels(order, "quote", "reserve", "print_label")
        case "parallel":
            return [*(_labels(f"{order}.{part}", "quote", "pack") for part in "ab"), f"look_up({order})"]
        case "bill" | "rebill":
            return _bill(order)
        case "counted":
            return _labels(order, "book", "pack")
        case "nap":
            return [True, f"pack({order})"]
        case "listen" | "converse":
            return [PARCELS, f"deliver({order})"]
        case "family":
            return [_bill(f"{order}.{child}") for child in CHILDREN]
        case _:
            return _labels(order, "occupy", "deliver")


def effects_of(orders, step):
    """The labels of the calls of `step` that these orders make."""
    return [label for order in orders for label in _flatten(result_of(order)) if str(label).startswith(f"{step}(")]


def children_of(order):
    return {"family": len(CHILDREN), "converse": 1}.get(kind_of(order), 0)


def _bill(order):
    return _labels(order, "quote", "charge", "book", "deliver")


def _labels(order, *steps):
    return [f"{step}({order})" for step in steps]


def _flatten(value):
    return [leaf for item in value for leaf in _flatten(item)] if isinstance(value, list) else [value]
