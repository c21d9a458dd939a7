# Train a classifier that treats groups alike, and register it. It has no privacy guarantee.
resources:
  jobs:
    fairness:
      name: synthlake fairness
      max_concurrent_runs: 1
      parameters:
        - {name: source, default: "${var.source}"}
        - {name: target, default: "${var.target}"}
        - {name: protected, default: "sex"}
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: fairness
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - fairness
              - --source={{job.parameters.source}}
              - --target={{job.parameters.target}}
              - --protected={{job.parameters.protected}}
              - --register-as=${var.catalog}.${var.schema}.fair_classifier
