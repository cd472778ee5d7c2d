import threading

from stream.basics import turns


def test_a_thread_waits_for_its_turn_but_not_for_one_that_overstays(monkeypatch):
    def take(entered):
        with turns.turn():
            entered.set()

    def enters_within(seconds):
        threading.Thread(target=take, args=(entered := threading.Event(),)).start()
        return entered.wait(seconds)

    monkeypatch.setattr(turns, "PATIENCE_S", 30)
    with turns.turn():
        assert not enters_within(0.1)
        monkeypatch.setattr(turns, "PATIENCE_S", 0.01)
        assert enters_within(10)
        monkeypatch.setattr(turns, "PATIENCE_S", 30)
        assert enters_within(10)
