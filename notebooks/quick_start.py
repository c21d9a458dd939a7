# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC A private copy of a simulated bank table. Install the Synthlake wheel on the cluster first.

# COMMAND ----------

import synthlake

dbutils.widgets.text("rows", "50000")
rows = int(dbutils.widgets.get("rows"))
train, test = (spark.createDataFrame(synthlake.simulated_bank(rows, seed)) for seed in (0, 1))

# COMMAND ----------

model = synthlake.fit(train, epsilon=1.0, target="defaulted")
synthetic = model.sample_spark(spark, rows)
display(synthetic)

# COMMAND ----------

# MAGIC %md
# MAGIC The report holds exact figures from real rows, so it stays inside.

# COMMAND ----------

scored = synthlake.evaluate(train, test, synthetic, target="defaulted")
displayHTML(synthlake.html_report(scored, model))
