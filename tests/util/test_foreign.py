"""Calls into outside solvers."""

import threading

from cvxgrad.util.foreign import silently


def test_silence_is_only_for_the_solvers_thread(capsys):
    def solve():
        print("warning")
        other = threading.Thread(target=print, args=["progress"])
        other.start()
        other.join()
        return 7

    assert silently(solve) == 7
    print("after")
    assert capsys.readouterr().out == "progress\nafter\n"
