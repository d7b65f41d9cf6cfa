"""Its checkpoint in `run` is of the fifth turn. Never save it again."""

import numpy as np

import qoe

with qoe.run() as rt:
    state = rt.resume("main", lambda: {"grid": np.zeros(3)})
    total, seen = 0, []
    for step in rt.steps(10):
        state["grid"] += 1
        total += step
        print(step, end=" ")
        seen.append(step)
        if step == 4:
            rt.request_stop()
    print(state["grid"].tolist(), total, len(seen))
