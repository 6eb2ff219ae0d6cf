import asyncio

from broker.runtime import turns


async def test_others_run_once_in_each_turn_and_short_work_never_pauses(monkeypatch):
    events = []
    monkeypatch.setattr(turns, "TURN_SECONDS", 2.5)
    monkeypatch.setattr(turns, "monotonic", lambda: sum(each != "other" for each in events))
    async for number in turns.in_turns(range(7)):
        if number % 3 == 0:
            asyncio.get_running_loop().call_soon(events.append, "other")
        events.append(number)
    assert events == [0, 1, 2, "other", 3, 4, 5, "other", 6]
