"""Work after a reply is put off, but is done in order and before anything that could depend on it."""

import asyncio

from bili_addon.chores import Chores
from bili_addon.store import facts
from bili_addon.store.workers import Store


def test_chores_are_done_unasked_in_order_and_past_one_that_fails():
    async def play():
        chores, done, last = Chores(), [], asyncio.Event()
        for chore in (lambda: done.append(1), lambda: 1 / 0, lambda: done.append(2), last.set):
            chores.add(chore)
        assert done == []
        await asyncio.wait_for(last.wait(), 30)
        return done

    assert asyncio.run(play()) == [1, 2]


def test_a_write_that_was_put_off_comes_before_a_later_one_and_is_not_lost_at_the_exit(tmp_path):
    async def play():
        store, order = Store(tmp_path / "bili.db", warn=print), []
        store.chores.add(lambda: store.write_later(lambda db: order.append("put off")))
        await store.write(lambda db: order.append("later"))
        store.chores.add(lambda: store.write_later(lambda db: facts.put(db, "host", "name", 7)))
        await store.close()
        reopened = Store(tmp_path / "bili.db", warn=print)
        fact = await reopened.read(lambda db: facts.get(db, "host", "name"))
        await reopened.close()
        return order, fact

    assert asyncio.run(play()) == (["put off", "later"], 7)
