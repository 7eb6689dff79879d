"""scikit-learn's metadata routing. Only scikit-learn's own calls, and its users', come here."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar

Owner = TypeVar("Owner", bound="MetadataRequests")

_METHODS = "fit", "partial_fit", "predict", "predict_proba", "decision_function", "score"


def _request_setter(method: str) -> Callable[..., Any]:
    def set_request(self: Owner, **requests: bool | str | None) -> Owner:
        import sklearn

        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "This method is only available when metadata routing is enabled: call "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        known, routing = self._metadata_of(method), self.get_metadata_routing()
        for name, alias in requests.items():
            if name not in known:
                takes = ", ".join(known) or "no metadata"
                raise TypeError(f"{type(self).__name__}.{method} has no {name!r}; it takes {takes}")
            if alias != sklearn.utils.metadata_routing.UNCHANGED:
                getattr(routing, method).add_request(param=name, alias=alias)
        self._metadata_request = routing
        return self

    set_request.__name__ = f"set_{method}_request"
    set_request.__doc__ = f"Say which metadata a pipeline or a search is to pass to `{method}`."
    return set_request


class MetadataRequests:
    """Every named argument of a method but its data and `y` is metadata, at first unrequested."""

    _metadata_request: Any  # scikit-learn's `clone` copies it by this name.

    def _metadata_of(self, method: str) -> list[str]:
        from inspect import signature

        if not hasattr(self, method):
            return []
        _, *others = signature(getattr(self, method)).parameters.values()
        named = (it.name for it in others if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD))
        return [name for name in named if name != "y"]

    def get_metadata_routing(self) -> Any:
        """The metadata that each method asks for, as a scikit-learn `MetadataRequest`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):
            return deepcopy(self._metadata_request)
        routing = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for name in self._metadata_of(method):
                getattr(routing, method).add_request(param=name, alias=None)
        return routing

    set_fit_request = _request_setter("fit")
    set_partial_fit_request = _request_setter("partial_fit")
    set_predict_request = _request_setter("predict")
    set_predict_proba_request = _request_setter("predict_proba")
    set_decision_function_request = _request_setter("decision_function")
    set_score_request = _request_setter("score")
