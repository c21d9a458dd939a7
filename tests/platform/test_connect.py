import socket
from pathlib import Path

from tests.support import python


def test_t32_serverless_spark_connect_with_retried_tasks(mlflow, customers):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = python(Path(__file__).with_name("on_connect.py"), customers, port)
    printed = process.communicate()[0]
    assert "all held" in printed, printed[-4000:]
