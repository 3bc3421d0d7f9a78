# PIPELINE DEFINITION
# Name: nasflow-async
# Description: Search as Kubernetes Jobs, then the grid and a final training.
# Inputs:
#    gpus: str [Default: '1']
#    image: str
#    pod_template: str [Default: '{}']
#    release: str [Default: 'nasflow']
#    secret: str [Default: 'nasflow-s3']
#    spec: str
#    store: str
components:
  comp-all-turns:
    dag:
      tasks:
        for-loop-2:
          componentRef:
            name: comp-for-loop-2
          inputs:
            parameters:
              pipelinechannel--claim:
                componentInputParameter: claim
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--pod_template:
                componentInputParameter: pod_template
              pipelinechannel--release:
                componentInputParameter: release
              pipelinechannel--search:
                componentInputParameter: search
              pipelinechannel--secret:
                componentInputParameter: secret
          iteratorPolicy:
            parallelismLimit: 1
          parameterIterator:
            itemInput: pipelinechannel--loop-item-param-1
            items:
              raw: '["turn-1", "turn-2", "turn-3", "turn-4"]'
          taskInfo:
            name: for-loop-2
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        image:
          parameterType: STRING
        pod_template:
          parameterType: STRING
        release:
          parameterType: STRING
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
  comp-confirm:
    executorLabel: exec-confirm
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        search:
          parameterType: STRING
  comp-drive:
    executorLabel: exec-drive
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        pod_template:
          parameterType: STRING
        release:
          parameterType: STRING
        search:
          parameterType: STRING
  comp-finish:
    executorLabel: exec-finish
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        search:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-for-loop-2:
    dag:
      tasks:
        drive:
          cachingOptions: {}
          componentRef:
            name: comp-drive
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              claim:
                componentInputParameter: pipelinechannel--claim
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              pod_template:
                componentInputParameter: pipelinechannel--pod_template
              release:
                componentInputParameter: pipelinechannel--release
              search:
                componentInputParameter: pipelinechannel--search
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 1.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 5
          taskInfo:
            name: drive
    inputDefinitions:
      parameters:
        pipelinechannel--claim:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--loop-item-param-1:
          parameterType: STRING
        pipelinechannel--pod_template:
          parameterType: STRING
        pipelinechannel--release:
          parameterType: STRING
        pipelinechannel--search:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
  comp-prepare:
    executorLabel: exec-prepare
    inputDefinitions:
      parameters:
        gpus:
          defaultValue: '1'
          isOptional: true
          parameterType: STRING
        spec:
          parameterType: STRING
        store:
          parameterType: STRING
        strategies:
          parameterType: STRING
    outputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        rounds:
          parameterType: LIST
        search:
          parameterType: STRING
  comp-search-as-jobs:
    dag:
      tasks:
        all-turns:
          cachingOptions: {}
          componentRef:
            name: comp-all-turns
          inputs:
            parameters:
              claim:
                componentInputParameter: claim
              image:
                componentInputParameter: image
              pod_template:
                componentInputParameter: pod_template
              release:
                componentInputParameter: release
              search:
                componentInputParameter: search
              secret:
                componentInputParameter: secret
          taskInfo:
            name: all-turns
        confirm:
          cachingOptions: {}
          componentRef:
            name: comp-confirm
          dependentTasks:
          - all-turns
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              claim:
                componentInputParameter: claim
              pipelinechannel--image:
                componentInputParameter: image
              search:
                componentInputParameter: search
          taskInfo:
            name: confirm
        finish:
          cachingOptions: {}
          componentRef:
            name: comp-finish
          dependentTasks:
          - all-turns
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              claim:
                componentInputParameter: claim
              pipelinechannel--image:
                componentInputParameter: image
              search:
                componentInputParameter: search
          taskInfo:
            name: finish
          triggerPolicy:
            strategy: ALL_UPSTREAM_TASKS_COMPLETED
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        image:
          parameterType: STRING
        pod_template:
          parameterType: STRING
        release:
          parameterType: STRING
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-confirm:
      container:
        args:
        - '{{$.inputs.parameters[''search'']}}'
        - '{{$.inputs.parameters[''claim'']}}'
        command:
        - nasflow
        - container
        - finish
        - --
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.1
          memoryRequest: 1.073741824
          resourceCpuRequest: 100m
          resourceMemoryRequest: 1Gi
    exec-drive:
      container:
        args:
        - '{{$.inputs.parameters[''search'']}}'
        - '{{$.inputs.parameters[''claim'']}}'
        - '{{$.inputs.parameters[''release'']}}'
        - '{{$.inputs.parameters[''pod_template'']}}'
        command:
        - nasflow
        - container
        - drive
        - --
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.1
          memoryRequest: 1.073741824
          resourceCpuRequest: 100m
          resourceMemoryRequest: 1Gi
    exec-finish:
      container:
        args:
        - '{{$.inputs.parameters[''search'']}}'
        - '{{$.inputs.parameters[''claim'']}}'
        - '{{$.outputs.artifacts[''report''].path}}'
        - '{{$.outputs.artifacts[''metrics''].path}}'
        - '{{$.outputs.artifacts[''model''].path}}'
        - '{{$}}'
        command:
        - nasflow
        - container
        - finish
        - --
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.1
          memoryRequest: 1.073741824
          resourceCpuRequest: 100m
          resourceMemoryRequest: 1Gi
    exec-prepare:
      container:
        args:
        - --gpus
        - '{{$.inputs.parameters[''gpus'']}}'
        - --
        - '{{$.inputs.parameters[''spec'']}}'
        - '{{$.inputs.parameters[''store'']}}'
        - '{{$.inputs.parameters[''strategies'']}}'
        - '{{$.outputs.parameters[''search''].output_file}}'
        - '{{$.outputs.parameters[''claim''].output_file}}'
        - '{{$.outputs.parameters[''rounds''].output_file}}'
        command:
        - nasflow
        - container
        - prepare
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.1
          memoryRequest: 1.073741824
          resourceCpuRequest: 100m
          resourceMemoryRequest: 1Gi
pipelineInfo:
  description: Search as Kubernetes Jobs, then the grid and a final training.
  name: nasflow-async
root:
  dag:
    tasks:
      prepare:
        cachingOptions: {}
        componentRef:
          name: comp-prepare
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            gpus:
              componentInputParameter: gpus
            pipelinechannel--image:
              componentInputParameter: image
            spec:
              componentInputParameter: spec
            store:
              componentInputParameter: store
            strategies:
              runtimeValue:
                constant: any
        taskInfo:
          name: prepare
      search-as-jobs:
        cachingOptions: {}
        componentRef:
          name: comp-search-as-jobs
        dependentTasks:
        - prepare
        inputs:
          parameters:
            claim:
              taskOutputParameter:
                outputParameterKey: claim
                producerTask: prepare
            image:
              componentInputParameter: image
            pod_template:
              componentInputParameter: pod_template
            release:
              componentInputParameter: release
            search:
              taskOutputParameter:
                outputParameterKey: search
                producerTask: prepare
            secret:
              componentInputParameter: secret
        taskInfo:
          name: search-as-jobs
  inputDefinitions:
    parameters:
      gpus:
        defaultValue: '1'
        isOptional: true
        parameterType: STRING
      image:
        parameterType: STRING
      pod_template:
        defaultValue: '{}'
        isOptional: true
        parameterType: STRING
      release:
        defaultValue: nasflow
        isOptional: true
        parameterType: STRING
      secret:
        defaultValue: nasflow-s3
        isOptional: true
        parameterType: STRING
      spec:
        parameterType: STRING
      store:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-confirm:
          secretAsEnv:
          - keyToEnv:
            - envVar: NASFLOW_AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: NASFLOW_AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: NASFLOW_AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: NASFLOW_AWS_ENDPOINT_URL_S3
              secretKey: AWS_ENDPOINT_URL_S3
            - envVar: NASFLOW_AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: NASFLOW_AWS_REGION
              secretKey: AWS_REGION
            - envVar: NASFLOW_AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: NASFLOW_AWS_ENDPOINT_URL_STS
              secretKey: AWS_ENDPOINT_URL_STS
            - envVar: NASFLOW_S3_CA
              secretKey: NASFLOW_S3_CA
            - envVar: NASFLOW_S3_IDENTITY
              secretKey: NASFLOW_S3_IDENTITY
            - envVar: NASFLOW_S3_PATIENCE
              secretKey: NASFLOW_S3_PATIENCE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
        exec-drive:
          secretAsEnv:
          - keyToEnv:
            - envVar: NASFLOW_AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: NASFLOW_AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: NASFLOW_AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: NASFLOW_AWS_ENDPOINT_URL_S3
              secretKey: AWS_ENDPOINT_URL_S3
            - envVar: NASFLOW_AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: NASFLOW_AWS_REGION
              secretKey: AWS_REGION
            - envVar: NASFLOW_AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: NASFLOW_AWS_ENDPOINT_URL_STS
              secretKey: AWS_ENDPOINT_URL_STS
            - envVar: NASFLOW_S3_CA
              secretKey: NASFLOW_S3_CA
            - envVar: NASFLOW_S3_IDENTITY
              secretKey: NASFLOW_S3_IDENTITY
            - envVar: NASFLOW_S3_PATIENCE
              secretKey: NASFLOW_S3_PATIENCE
            - envVar: NASFLOW_MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: NASFLOW_MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: NASFLOW_MLFLOW_TRACKING_TOKEN
              secretKey: MLFLOW_TRACKING_TOKEN
            - envVar: NASFLOW_MLFLOW_EXPERIMENT_NAME
              secretKey: MLFLOW_EXPERIMENT_NAME
            - envVar: NASFLOW_MLFLOW_S3_ENDPOINT_URL
              secretKey: MLFLOW_S3_ENDPOINT_URL
            optional: true
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
        exec-finish:
          secretAsEnv:
          - keyToEnv:
            - envVar: NASFLOW_AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: NASFLOW_AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: NASFLOW_AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: NASFLOW_AWS_ENDPOINT_URL_S3
              secretKey: AWS_ENDPOINT_URL_S3
            - envVar: NASFLOW_AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: NASFLOW_AWS_REGION
              secretKey: AWS_REGION
            - envVar: NASFLOW_AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: NASFLOW_AWS_ENDPOINT_URL_STS
              secretKey: AWS_ENDPOINT_URL_STS
            - envVar: NASFLOW_S3_CA
              secretKey: NASFLOW_S3_CA
            - envVar: NASFLOW_S3_IDENTITY
              secretKey: NASFLOW_S3_IDENTITY
            - envVar: NASFLOW_S3_PATIENCE
              secretKey: NASFLOW_S3_PATIENCE
            - envVar: NASFLOW_MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: NASFLOW_MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: NASFLOW_MLFLOW_TRACKING_TOKEN
              secretKey: MLFLOW_TRACKING_TOKEN
            - envVar: NASFLOW_MLFLOW_EXPERIMENT_NAME
              secretKey: MLFLOW_EXPERIMENT_NAME
            - envVar: NASFLOW_MLFLOW_S3_ENDPOINT_URL
              secretKey: MLFLOW_S3_ENDPOINT_URL
            optional: true
            secretNameParameter:
              componentInputParameter: secret
        exec-prepare:
          secretAsEnv:
          - keyToEnv:
            - envVar: NASFLOW_AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: NASFLOW_AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: NASFLOW_AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: NASFLOW_AWS_ENDPOINT_URL_S3
              secretKey: AWS_ENDPOINT_URL_S3
            - envVar: NASFLOW_AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: NASFLOW_AWS_REGION
              secretKey: AWS_REGION
            - envVar: NASFLOW_AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: NASFLOW_AWS_ENDPOINT_URL_STS
              secretKey: AWS_ENDPOINT_URL_STS
            - envVar: NASFLOW_S3_CA
              secretKey: NASFLOW_S3_CA
            - envVar: NASFLOW_S3_IDENTITY
              secretKey: NASFLOW_S3_IDENTITY
            - envVar: NASFLOW_S3_PATIENCE
              secretKey: NASFLOW_S3_PATIENCE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          - keyToEnv:
            - envVar: HF_ENDPOINT
              secretKey: HF_ENDPOINT
            - envVar: HF_TOKEN
              secretKey: HF_TOKEN
            optional: true
            secretNameParameter:
              componentInputParameter: secret
