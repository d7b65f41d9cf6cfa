"""A random walk that writes a row at each step: walk.py FILE STEPS."""

import random
import sys

import qoe

random.seed(1)
with qoe.run() as rt:
    rows = rt.output(sys.argv[1])
    visits = rt.resume("visits", lambda: [0] * 1000)
    place = 0
    for step in rt.steps(int(sys.argv[2])):
        for _ in range(5000):
            place = (place + random.choice([-1, 1])) % len(visits)
            visits[place] += 1
        print(step, place, file=rows)
    print("checksum:", sum(at * count for at, count in enumerate(visits)))
