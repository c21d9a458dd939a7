# Databricks notebook source
# MAGIC %md
# MAGIC # Comparing runs
# MAGIC Every fit logs the same metrics, whether it came from `synthesize` or from a sweep.

# COMMAND ----------

import mlflow

dbutils.widgets.text("experiment", "")  # by default, the one in your home folder
experiment = dbutils.widgets.get("experiment")
experiment = experiment or f"/Users/{spark.sql('SELECT current_user()').first()[0]}/synthlake"

# COMMAND ----------

runs = mlflow.search_runs(experiment_names=[experiment], filter_string="metrics.auc >= 0")
runs = runs.filter(regex=r"^(params\.method|metrics\..*)$")
runs.columns = [name.partition(".")[2] for name in runs.columns]
runs = runs.reindex(columns=["method", "epsilon", "auc", "auc_real", "tvd2", "identifiability"])
display(
    runs.round({"epsilon": 2}).groupby(["method", "epsilon"], dropna=False).mean().reset_index()
)
