# Use against privacy, one fit per Spark task. A rerun does only what is missing.
resources:
  jobs:
    sweep:
      name: synthlake sweep
      max_concurrent_runs: 1
      parameters:
        - {name: source, default: "${var.source}"}
        - {name: target, default: "${var.target}"}
        - {name: config, default: "${workspace.file_path}/conf/sweep.yml"}
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: sweep
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - sweep
              - --config={{job.parameters.config}}
              - --source={{job.parameters.source}}
              - --target={{job.parameters.target}}
              - --output=${var.catalog}.${var.schema}.sweep_results
              - --overwrite
              - --ledger=${var.ledger}
