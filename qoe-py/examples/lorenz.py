"""The Lorenz attractor with SciPy's `solve_ivp`, in stretches that each end in a safe point."""

import argparse

import numpy as np
from scipy.integrate import solve_ivp

import qoe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--stretches", type=int, default=100_000)
args = parser.parse_args()


def lorenz(_time: float, point: np.ndarray) -> list[float]:
    x, y, z = point
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


with qoe.run() as rt:
    orbit = rt.output("orbit.txt.gz")
    point = np.ones(3)
    for start in rt.steps(args.stretches):
        solution = solve_ivp(lorenz, (start, start + 1), point, method="DOP853", rtol=1e-10)
        np.savetxt(orbit, np.vstack([solution.t, solution.y]).T[1:])
        point = solution.y[:, -1]
    print(point)
