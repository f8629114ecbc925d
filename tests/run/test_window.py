import asyncio

from harness.attempt.shared.pool import MAX_CELLS
from harness.run.window import FIRST_SIZE, Window

LIMIT = 480


def sizes(seconds_with, rounds):
    """How many cells run in each round, if each takes `seconds_with(that many)`."""

    async def play():
        window, found = Window(), []
        for _ in range(rounds):
            found.append(0)
            while not window.locked():
                found[-1] += await window.acquire()
            for _ in range(found[-1]):
                window.note(seconds_with(found[-1]), LIMIT)
                window.release()
        return found

    return asyncio.run(play())


def test_it_opens_for_a_hosted_model():
    assert sizes(lambda count: 2, 4) == [FIRST_SIZE, 2 * FIRST_SIZE, MAX_CELLS, MAX_CELLS]


def test_it_keeps_a_server_that_takes_one_request_at_a_time_within_the_limit():
    for each in (0.5, 2, 5, 10):
        assert max(sizes(lambda count, each=each: count * each, 10)) * each < LIMIT
