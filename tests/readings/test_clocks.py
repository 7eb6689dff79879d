import numpy as np
import pytest

from tinyml.readings.clock import DAY, HOUR, Clock
from tinyml.readings.wrong_clocks import LateRun


def test_a_time_beyond_the_calendar_is_refused():
    with pytest.raises(ValueError, match="beyond the calendar"):
        Clock(None).spell(2**62)


@pytest.mark.parametrize("strays", [[], [0]])
def test_a_replay_never_outweighs_the_history(strays):
    history, late = 20_000 * DAY + HOUR * np.arange(100), LateRun()
    for time in [*strays, *history[50:].tolist()]:
        late.add(time)
        assert not late.outweighs(history, HOUR)
    assert late.is_confirmed
