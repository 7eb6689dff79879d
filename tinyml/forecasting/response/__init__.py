"""What `known` columns do to the target: cause and effect, not what went with what.

The forecaster's members never see a plan. They forecast the target less `Response.contribution`,
and the plan's contribution is added back. So two plans differ by the response to their difference.
"""

from tinyml.forecasting.response.columns import Known
from tinyml.forecasting.response.response import Response

__all__ = ["Known", "Response"]
