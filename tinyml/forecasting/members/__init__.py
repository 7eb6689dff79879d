"""The models whose predictions a forecast blends. `base.Member` is their one interface.

pretrained   a network that ships with the package, on the `features` of the target's past
linear       a ridge regression, fitted to the log
networks     small LSTMs, fitted to the log
last_value   no change
"""

from tinyml.forecasting.members.base import Member
from tinyml.forecasting.members.last_value import LastValue
from tinyml.forecasting.members.linear import Linear
from tinyml.forecasting.members.networks import Networks
from tinyml.forecasting.members.pretrained import Pretrained
from tinyml.runtime.model_file.fields import Fields

_KINDS: dict[str, type[Member]] = {
    kind.__name__: kind for kind in (Pretrained, Linear, Networks, LastValue)
}


def member_to_fields(member: Member) -> dict[str, object]:
    return {"kind": type(member).__name__, **member.to_fields()}


def member_from_fields(fields: Fields) -> Member:
    kind = fields.take("kind", str)
    if kind not in _KINDS:
        raise ValueError(f"it has a member of the unknown kind {kind!r}")
    return _KINDS[kind].from_fields(fields)
