# Databricks notebook source
# MAGIC %md
# MAGIC # Rare classes
# MAGIC First find out whether resampling helps on your table. It often does not.

# COMMAND ----------

import synthlake

defaults = {
    "source": "main.retail.customers",
    "target": "defaulted",
    "methods": "random_under smote borderline_smote underbagging",
    "output": "main.synthlake.rebalance_scores",
}
for name, default in defaults.items():
    dbutils.widgets.text(name, default)
given = {name: dbutils.widgets.get(name) for name in defaults}

# COMMAND ----------

methods = given.pop("methods").split()
summary = synthlake.run("rebalance", compare=True, overwrite=True, methods=methods, **given)
display(summary["Verdict"])
display(spark.table(given["output"]))

# COMMAND ----------

# MAGIC %md
# MAGIC Resample training rows only. The result holds real rows: protect it like the source.

# COMMAND ----------

balanced = synthlake.resample(spark.table(given["source"]), given["target"], "smote")
display(balanced.groupBy(given["target"]).count())
