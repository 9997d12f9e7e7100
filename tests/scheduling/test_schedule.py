import math

from hypothesis import given
from hypothesis import strategies as st

from profhooks.scheduling.schedule import Schedule


@given(st.none() | st.integers(1, 20), st.sets(st.integers(0, 60)), st.integers(0, 80))
def test_next_step_is_the_first_due_one(period, chosen, step):
    due = [s for s in range(step, 200) if s in chosen or (period and s > 0 and s % period == 0)]
    assert Schedule(period, at_steps=tuple(sorted(chosen))).next_step(step) == min(due, default=math.inf)


@given(st.integers(2, 6), st.integers(0, 30), st.integers(0, 500))
def test_staggered_workers_never_share_a_step(workers, spare, step):
    schedules = [Schedule(workers + spare, turn=turn, turns=workers) for turn in range(workers)]
    assert sum(schedule.is_my_turn(step) for schedule in schedules) <= 1
    assert all(schedule.is_my_turn(schedule.next_step(step)) for schedule in schedules)
