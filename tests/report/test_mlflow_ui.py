"""MLflow's own pages, from a server on this machine."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import synthlake
from tests.support import runs


@pytest.fixture
def server(mlflow):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    flags = f"--host 127.0.0.1 --port {address[1]} --workers 1 --backend-store-uri".split()
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *flags, mlflow.get_tracking_uri()],
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        start_new_session=True,
    )

    def url():
        while process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(address):
                    return f"http://127.0.0.1:{address[1]}"
            time.sleep(0.2)
        pytest.fail("the MLflow server did not start")

    yield url
    os.killpg(process.pid, signal.SIGKILL)


def test_a_sweeps_fits_compare_and_its_report_shows(browser, server, mlflow):
    synthlake.simulated_bank(2500)[["age", "job", "mortgage"]].to_csv("bank.csv", index=False)
    grids = [{"method": "privbayes", "values": [3, 8]}]
    settings = {"target": "mortgage", "grids": grids, "repeats": 1, "quiet": True}
    synthlake.run("sweep", source="bank.csv", output=str(Path("results").resolve()), **settings)
    *children, parent = runs(mlflow)
    page, root, experiment = browser.new_page(), server(), parent.info.experiment_id
    page.route(lambda url: not url.startswith(root), lambda route: route.abort())

    ids = quote(json.dumps([child.info.run_id for child in children]))
    page.goto(
        f"{root}/#/compare-runs?runs={ids}&experiments={quote(json.dumps([experiment]))}",
        timeout=90_000,
    )
    for metric in ("auc", "identifiability"):
        expect(page.get_by_role("link", name=metric, exact=True)).to_be_visible(timeout=60_000)
        for child in children:
            shown = f"{child.data.metrics[metric]:.3f}".rstrip("0")
            expect(page.locator("body")).to_contain_text(shown)

    page.goto(
        f"{root}/#/experiments/{experiment}/runs/{parent.info.run_id}/artifacts/inside/report.html"
    )
    verdict = page.frame_locator("iframe").first.locator("#verdict")
    expect(verdict).to_contain_text("The most useful private fit is privbayes", timeout=60_000)
