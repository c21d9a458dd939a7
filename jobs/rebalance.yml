# Compare the ways to handle a rare class, then resample. The output holds real rows.
resources:
  jobs:
    rebalance:
      name: synthlake rebalance
      max_concurrent_runs: 1
      parameters:
        - {name: source, default: "${var.source}"}
        - {name: target, default: "${var.target}"}
        - {name: method, default: "smote"}
        - {name: methods, default: "random_under"}
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: compare
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - rebalance
              - --compare
              - --source={{job.parameters.source}}
              - --target={{job.parameters.target}}
              - --method={{job.parameters.method}}
              - --methods={{job.parameters.methods}}
              - --output=${var.catalog}.${var.schema}.rebalance_scores
              - --overwrite
        - task_key: resample
          depends_on:
            - task_key: compare
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - rebalance
              - --source={{job.parameters.source}}
              - --target={{job.parameters.target}}
              - --method={{job.parameters.method}}
              - --mark
              - --output=${var.catalog}.${var.schema}.rebalanced
              - --overwrite
