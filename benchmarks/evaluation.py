"""synthlake.evaluate beside the referee on Bank: the same scores, and the time that each takes."""

import time

from common import load_referee, show, split

import synthlake

referee, (train, test, target) = load_referee(), split("bank")
made = synthlake.fit(train, target=target, quiet=True).sample(len(train))

started = time.perf_counter()
theirs = referee.score(train, test, made, target)
middle = time.perf_counter()
ours = synthlake.evaluate(train, test, made, target).metrics
show("referee", theirs | {"seconds": middle - started})
show("synthlake", {name: ours[name] for name in theirs} | {"seconds": time.perf_counter() - middle})
