# Fit, check the gates, write the table and register the model.
# Every run spends privacy, so it is capped and never retried.
resources:
  jobs:
    synthesize:
      name: synthlake synthesize
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: "0 0 2 1 1/3 ?"  # every quarter
        timezone_id: UTC
        pause_status: ${var.schedules}
      parameters:
        - {name: source, default: "${var.source}"}
        - {name: target, default: "${var.target}"}
        - {name: method, default: "marginals"}
        - {name: config, default: "${workspace.file_path}/conf/release.yml"}
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: synthesize
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - synthesize
              - --config={{job.parameters.config}}
              - --source={{job.parameters.source}}
              - --target={{job.parameters.target}}
              - --method={{job.parameters.method}}
              - --output=${var.catalog}.${var.schema}.synthetic
              - --overwrite
              - --register-as=${var.catalog}.${var.schema}.synthesizer
              - --epsilon=${var.epsilon}
              - --cap=${var.lifetime_epsilon}
              - --ledger=${var.ledger}
