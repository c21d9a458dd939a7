# A private network, trained with one process on the GPU of each worker.
resources:
  jobs:
    train_gpu:
      name: synthlake train gpu
      max_concurrent_runs: 1
      parameters:
        - {name: source, default: "${var.source}"}
        - {name: target, default: "${var.target}"}
        - {name: method, default: "dpgan"}
        - {name: config, default: "${workspace.file_path}/conf/release.yml"}
      job_clusters:
        - job_cluster_key: main
          new_cluster:
            spark_version: ${var.runtime}.x-gpu-ml-scala2.13
            node_type_id: ${var.gpu_node_type}
            num_workers: ${var.gpu_workers}  # fixed: the processes must all start at once
            aws_attributes: ${var.on_demand}
            data_security_mode: SINGLE_USER
            spark_conf:
              spark.task.resource.gpu.amount: "1"
      tasks:
        - task_key: train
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
              - --output=${var.catalog}.${var.schema}.synthetic_gpu
              - --overwrite
              - --register-as=${var.catalog}.${var.schema}.synthesizer_gpu
              - --epsilon=${var.epsilon}
              - --cap=${var.lifetime_epsilon}
              - --ledger=${var.ledger}
              - --on-workers
              - --processes=${var.gpu_workers}
              - --staging=${var.volume}/staging
