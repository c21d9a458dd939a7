"""Each network on Bank Marketing, trained on the GPU and on the same machine's CPU.

    python benchmarks/devices.py [METHOD ...]

Each device gets a process of its own, warmed up by a short fit, so no time includes loading torch.
"""

import os
import subprocess
import sys
import time
import warnings

from common import load_referee, show, split

import synthlake

NETWORKS = ["dpgan", "pategan", "ctgan", "tvae", "adsgan", "autoregressive"]


def measure(device, methods):
    warnings.simplefilter("ignore")
    referee, (train, test, target) = load_referee(), split("bank")
    held = referee.align(test, train)
    synthlake.fit(train, "dpgan", target=target, options={"steps": 5}, quiet=True)
    for method in methods:
        started = time.perf_counter()
        model = synthlake.fit(train, method, target=target, quiet=True)
        seconds = time.perf_counter() - started
        made = referee.align(model.sample(len(train), source=train), train)
        show(f"{method} on {device}", {"fit_s": seconds, "auc": referee.auc(made, held, target)})


if device := os.environ.get("BENCHMARK_DEVICE"):
    import torch

    if torch.cuda.is_available() != (device == "cuda"):
        sys.exit("There is no GPU.")
    measure(device, sys.argv[1:] or NETWORKS)
else:
    for device, hidden in (("cuda", {}), ("cpu", {"CUDA_VISIBLE_DEVICES": ""})):
        env = os.environ | hidden | {"BENCHMARK_DEVICE": device}
        subprocess.run([sys.executable, *sys.argv], env=env, check=True)
