# Databricks notebook source
# MAGIC %md
# MAGIC # Use against privacy
# MAGIC Fits each method at each ε, as Spark tasks. Choosing among the fits by their scores on real
# MAGIC rows spends privacy that no ε counts, so use public or similar data where you can.

# COMMAND ----------

import tempfile
from pathlib import Path

import synthlake

defaults = {
    "source": "main.retail.customers",
    "target": "defaulted",
    "output": "main.synthlake.study",
    "methods": "marginals dpgan pategan",
    "epsilons": "0.3 1 3 8",
    "repeats": "3",
}
for name, default in defaults.items():
    dbutils.widgets.text(name, default)
given = {name: dbutils.widgets.get(name) for name in defaults}

# COMMAND ----------

epsilons = given.pop("epsilons").split()
grids = [{"method": method, "values": epsilons} for method in given.pop("methods").split()]
with tempfile.TemporaryDirectory() as folder:
    report = Path(folder, "study.html")
    synthlake.run("sweep", grids=grids, report=str(report), **given)
    displayHTML(report.read_text(encoding="utf-8"))
