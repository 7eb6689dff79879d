"""Networks of version 1, which knew no window."""

from typing import Any


def network(fields: dict[str, Any]) -> dict[str, Any]:
    signature = fields.get("signature")
    gives_states = False
    if isinstance(signature, dict):
        gives_states = any(output["of_states"] for output in signature["outputs"])
        fields = fields | {"signature": signature | {"state_inputs": [], "steps": None}}
    # Imports and estimators made their recurrent layers batch-first, which is not the default, and
    # no stateful model could be imported. One that gives a single answer was trained on windows.
    orders = [it.batch_first for it in fields["layers"] if hasattr(it, "batch_first")]
    trained = bool(orders) and all(orders) and fields["output"] != "sequence" and not gives_states
    return fields | {"window": "unknown" if trained else None}
