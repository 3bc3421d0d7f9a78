# PIPELINE DEFINITION
# Name: nasflow-surrogate
# Description: Search with surrogate, then the grid and a final training.
# Inputs:
#    cpu: str [Default: '2']
#    gpu_resource: str [Default: 'nvidia.com/gpu']
#    gpus: str [Default: '1']
#    image: str
#    memory: str [Default: '8Gi']
#    node_selector: dict [Default: {}]
#    secret: str [Default: 'nasflow-s3']
#    spec: str
#    store: str
#    tolerations: list [Default: []]
components:
  comp-all-rounds:
    dag:
      tasks:
        for-loop-1:
          componentRef:
            name: comp-for-loop-1
          inputs:
            parameters:
              pipelinechannel--claim:
                componentInputParameter: claim
              pipelinechannel--cpu:
                componentInputParameter: cpu
              pipelinechannel--gpu_resource:
                componentInputParameter: gpu_resource
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
              pipelinechannel--node_selector:
                componentInputParameter: node_selector
              pipelinechannel--rounds:
                componentInputParameter: rounds
              pipelinechannel--search:
                componentInputParameter: search
              pipelinechannel--secret:
                componentInputParameter: secret
              pipelinechannel--tolerations:
                componentInputParameter: tolerations
          iteratorPolicy:
            parallelismLimit: 1
          parameterIterator:
            itemInput: pipelinechannel--rounds-loop-item
            items:
              inputParameter: pipelinechannel--rounds
          taskInfo:
            name: for-loop-1
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        cpu:
          parameterType: STRING
        gpu_resource:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        rounds:
          parameterType: LIST
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
        tolerations:
          parameterType: LIST
  comp-child:
    dag:
      tasks:
        train:
          cachingOptions: {}
          componentRef:
            name: comp-train
          inputs:
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
              accelerator_type:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpu_resource'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpu'']}}'
              cpu_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpu'']}}'
              memory_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              memory_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              pipelinechannel--cpu:
                componentInputParameter: cpu
              pipelinechannel--gpu_resource:
                componentInputParameter: gpu_resource
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
              search:
                componentInputParameter: search
              ticket:
                componentInputParameter: ticket
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 1.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: train
    inputDefinitions:
      parameters:
        cpu:
          parameterType: STRING
        gpu_resource:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
        ticket:
          parameterType: STRING
        tolerations:
          parameterType: LIST
  comp-children:
    dag:
      tasks:
        for-loop-1:
          componentRef:
            name: comp-for-loop-1-2
          inputs:
            parameters:
              pipelinechannel--cpu:
                componentInputParameter: cpu
              pipelinechannel--gpu_resource:
                componentInputParameter: gpu_resource
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
              pipelinechannel--node_selector:
                componentInputParameter: node_selector
              pipelinechannel--search:
                componentInputParameter: search
              pipelinechannel--secret:
                componentInputParameter: secret
              pipelinechannel--tickets:
                componentInputParameter: tickets
              pipelinechannel--tolerations:
                componentInputParameter: tolerations
          parameterIterator:
            itemInput: pipelinechannel--tickets-loop-item
            items:
              inputParameter: pipelinechannel--tickets
          taskInfo:
            name: for-loop-1
    inputDefinitions:
      parameters:
        cpu:
          parameterType: STRING
        gpu_resource:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
        tickets:
          parameterType: LIST
        tolerations:
          parameterType: LIST
  comp-confirm:
    executorLabel: exec-confirm
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        search:
          parameterType: STRING
  comp-controller:
    executorLabel: exec-controller
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        search:
          parameterType: STRING
    outputDefinitions:
      parameters:
        tickets:
          parameterType: LIST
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
  comp-for-loop-1:
    dag:
      tasks:
        one-round:
          cachingOptions: {}
          componentRef:
            name: comp-one-round
          inputs:
            parameters:
              claim:
                componentInputParameter: pipelinechannel--claim
              cpu:
                componentInputParameter: pipelinechannel--cpu
              gpu_resource:
                componentInputParameter: pipelinechannel--gpu_resource
              gpus:
                componentInputParameter: pipelinechannel--gpus
              image:
                componentInputParameter: pipelinechannel--image
              memory:
                componentInputParameter: pipelinechannel--memory
              node_selector:
                componentInputParameter: pipelinechannel--node_selector
              search:
                componentInputParameter: pipelinechannel--search
              secret:
                componentInputParameter: pipelinechannel--secret
              tolerations:
                componentInputParameter: pipelinechannel--tolerations
          taskInfo:
            name: one-round
    inputDefinitions:
      parameters:
        pipelinechannel--claim:
          parameterType: STRING
        pipelinechannel--cpu:
          parameterType: STRING
        pipelinechannel--gpu_resource:
          parameterType: STRING
        pipelinechannel--gpus:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--memory:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--rounds:
          parameterType: LIST
        pipelinechannel--rounds-loop-item:
          parameterType: STRING
        pipelinechannel--search:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
  comp-for-loop-1-2:
    dag:
      tasks:
        child:
          cachingOptions: {}
          componentRef:
            name: comp-child
          inputs:
            parameters:
              cpu:
                componentInputParameter: pipelinechannel--cpu
              gpu_resource:
                componentInputParameter: pipelinechannel--gpu_resource
              gpus:
                componentInputParameter: pipelinechannel--gpus
              image:
                componentInputParameter: pipelinechannel--image
              memory:
                componentInputParameter: pipelinechannel--memory
              node_selector:
                componentInputParameter: pipelinechannel--node_selector
              search:
                componentInputParameter: pipelinechannel--search
              secret:
                componentInputParameter: pipelinechannel--secret
              ticket:
                componentInputParameter: pipelinechannel--tickets-loop-item
              tolerations:
                componentInputParameter: pipelinechannel--tolerations
          taskInfo:
            name: child
    inputDefinitions:
      parameters:
        pipelinechannel--cpu:
          parameterType: STRING
        pipelinechannel--gpu_resource:
          parameterType: STRING
        pipelinechannel--gpus:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--memory:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--search:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--tickets:
          parameterType: LIST
        pipelinechannel--tickets-loop-item:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
  comp-one-round:
    dag:
      tasks:
        children:
          cachingOptions: {}
          componentRef:
            name: comp-children
          dependentTasks:
          - controller
          inputs:
            parameters:
              cpu:
                componentInputParameter: cpu
              gpu_resource:
                componentInputParameter: gpu_resource
              gpus:
                componentInputParameter: gpus
              image:
                componentInputParameter: image
              memory:
                componentInputParameter: memory
              node_selector:
                componentInputParameter: node_selector
              search:
                componentInputParameter: search
              secret:
                componentInputParameter: secret
              tickets:
                taskOutputParameter:
                  outputParameterKey: tickets
                  producerTask: controller
              tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: children
        controller:
          cachingOptions: {}
          componentRef:
            name: comp-controller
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
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 1.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: controller
    inputDefinitions:
      parameters:
        claim:
          parameterType: STRING
        cpu:
          parameterType: STRING
        gpu_resource:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
        tolerations:
          parameterType: LIST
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
  comp-search-in-rounds:
    dag:
      tasks:
        all-rounds:
          cachingOptions: {}
          componentRef:
            name: comp-all-rounds
          inputs:
            parameters:
              claim:
                componentInputParameter: claim
              cpu:
                componentInputParameter: cpu
              gpu_resource:
                componentInputParameter: gpu_resource
              gpus:
                componentInputParameter: gpus
              image:
                componentInputParameter: image
              memory:
                componentInputParameter: memory
              node_selector:
                componentInputParameter: node_selector
              rounds:
                componentInputParameter: rounds
              search:
                componentInputParameter: search
              secret:
                componentInputParameter: secret
              tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: all-rounds
        confirm:
          cachingOptions: {}
          componentRef:
            name: comp-confirm
          dependentTasks:
          - all-rounds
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
          - all-rounds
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
        cpu:
          parameterType: STRING
        gpu_resource:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        rounds:
          parameterType: LIST
        search:
          parameterType: STRING
        secret:
          parameterType: STRING
        tolerations:
          parameterType: LIST
  comp-train:
    executorLabel: exec-train
    inputDefinitions:
      parameters:
        search:
          parameterType: STRING
        ticket:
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
    exec-controller:
      container:
        args:
        - '{{$.inputs.parameters[''search'']}}'
        - '{{$.inputs.parameters[''claim'']}}'
        - '{{$.outputs.parameters[''tickets''].output_file}}'
        command:
        - nasflow
        - container
        - controller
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
    exec-train:
      container:
        args:
        - '{{$.inputs.parameters[''search'']}}'
        - '{{$.inputs.parameters[''ticket'']}}'
        command:
        - nasflow
        - container
        - train
        - --
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: '{{$.inputs.parameters[''pipelinechannel--gpu_resource'']}}'
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpu'']}}'
          resourceCpuRequest: '{{$.inputs.parameters[''pipelinechannel--cpu'']}}'
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
pipelineInfo:
  description: Search with surrogate, then the grid and a final training.
  name: nasflow-surrogate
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
                constant: surrogate
        taskInfo:
          name: prepare
      search-in-rounds:
        cachingOptions: {}
        componentRef:
          name: comp-search-in-rounds
        dependentTasks:
        - prepare
        inputs:
          parameters:
            claim:
              taskOutputParameter:
                outputParameterKey: claim
                producerTask: prepare
            cpu:
              componentInputParameter: cpu
            gpu_resource:
              componentInputParameter: gpu_resource
            gpus:
              componentInputParameter: gpus
            image:
              componentInputParameter: image
            memory:
              componentInputParameter: memory
            node_selector:
              componentInputParameter: node_selector
            rounds:
              taskOutputParameter:
                outputParameterKey: rounds
                producerTask: prepare
            search:
              taskOutputParameter:
                outputParameterKey: search
                producerTask: prepare
            secret:
              componentInputParameter: secret
            tolerations:
              componentInputParameter: tolerations
        taskInfo:
          name: search-in-rounds
  inputDefinitions:
    parameters:
      cpu:
        defaultValue: '2'
        isOptional: true
        parameterType: STRING
      gpu_resource:
        defaultValue: nvidia.com/gpu
        isOptional: true
        parameterType: STRING
      gpus:
        defaultValue: '1'
        isOptional: true
        parameterType: STRING
      image:
        parameterType: STRING
      memory:
        defaultValue: 8Gi
        isOptional: true
        parameterType: STRING
      node_selector:
        defaultValue: {}
        isOptional: true
        parameterType: STRUCT
      secret:
        defaultValue: nasflow-s3
        isOptional: true
        parameterType: STRING
      spec:
        parameterType: STRING
      store:
        parameterType: STRING
      tolerations:
        defaultValue: []
        isOptional: true
        parameterType: LIST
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
        exec-controller:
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
        exec-train:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            volumeName: shared-memory
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: node_selector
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
          tolerations:
          - tolerationJson:
              componentInputParameter: tolerations
