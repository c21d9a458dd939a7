# Attack a method on made-up tables. The job fails if its ε is refuted.
resources:
  jobs:
    audit:
      name: synthlake audit
      max_concurrent_runs: 1
      parameters:
        - {name: method, default: "marginals"}
        - {name: runs, default: "2000"}
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: audit
          job_cluster_key: main
          max_retries: 0
          libraries:
            - requirements: ${var.volume}/wheels/requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: synthlake
            entry_point: synthlake
            parameters:
              - audit
              - --method={{job.parameters.method}}
              - --runs={{job.parameters.runs}}
              - --epsilon=${var.epsilon}
