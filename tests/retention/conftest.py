import time

import pytest

from harnessd.daemon.retention_sweeper import RetentionSweeper


class SimulatedClock:
    """Shifts `time.time` in this process, and sweeps `state_directory` at chosen times."""

    def __init__(self, monkeypatch, state_directory):
        self.offset_days = 0
        self.sweeper = RetentionSweeper(state_directory)
        read_time = time.time
        monkeypatch.setattr(time, "time", lambda: read_time() + self.offset_days * 86_400)

    def sweep_at(self, offset_days, sweep_count=1):
        """Run `sweep_count` hourly sweeps, the first of them `offset_days` from the real time."""
        for hour in range(sweep_count):
            self.offset_days = offset_days + hour / 24
            assert self.sweeper.sweep_stores()
            self.sweeper.sweep_trail()


@pytest.fixture
def clock(monkeypatch, sandbox, caplog):
    yield SimulatedClock(monkeypatch, sandbox.state_directory)
    assert not caplog.get_records("call")
