# Fresh rows from the registered model. It reads no real row and spends nothing.
resources:
  jobs:
    sample:
      name: synthlake sample
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: "0 0 5 * * ?"  # every day
        timezone_id: UTC
        pause_status: ${var.schedules}
      parameters:
        - {name: rows, default: "1000000"}
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: sample
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - sample
              - --model=models:/${var.catalog}.${var.schema}.synthesizer@current
              - --rows={{job.parameters.rows}}
              - --output=${var.catalog}.${var.schema}.sampled
              - --overwrite
