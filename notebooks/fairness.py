# Databricks notebook source
# MAGIC %md
# MAGIC # A fair classifier
# MAGIC False positives, made alike across marital status. The table is simulated.

# COMMAND ----------

import synthlake
from synthlake.fairness import FairClassifier, group_metrics

dbutils.widgets.text("rows", "50000")
rows = int(dbutils.widgets.get("rows"))
train, test = (synthlake.simulated_bank(rows, seed) for seed in (0, 1))
labels = train.pop("mortgage")

# COMMAND ----------

# MAGIC %md
# MAGIC A model that predicts one class has no gap, so read each gap beside its accuracy.

# COMMAND ----------

for weight in (0, 1):
    model = FairClassifier(protected="marital", fairness_weight=weight).fit(train, labels)
    scored = spark.createDataFrame(test.assign(predicted=model.predict(test)))
    display(group_metrics(scored, "mortgage", "predicted", protected="marital"))
