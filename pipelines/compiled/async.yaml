# PIPELINE DEFINITION
# Name: nasflow-async
# Description: Search as Kubernetes Jobs, then the grid and a final training.
# Inputs:
#    image: str
#    pod_template: str [Default: '{}']
#    release: str [Default: 'nasflow']
#    secret: str [Default: 'nasflow-s3']
#    spec: str
#    store: str
components:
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
  comp-prepare:
    executorLabel: exec-prepare
    inputDefinitions:
      parameters:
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
deploymentSpec:
  executors:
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
    exec-prepare:
      container:
        args:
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
        - --
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
pipelineInfo:
  description: Search as Kubernetes Jobs, then the grid and a final training.
  name: nasflow-async
root:
  dag:
    tasks:
      drive:
        cachingOptions: {}
        componentRef:
          name: comp-drive
        dependentTasks:
        - prepare
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            claim:
              taskOutputParameter:
                outputParameterKey: claim
                producerTask: prepare
            pipelinechannel--image:
              componentInputParameter: image
            pod_template:
              componentInputParameter: pod_template
            release:
              componentInputParameter: release
            search:
              taskOutputParameter:
                outputParameterKey: search
                producerTask: prepare
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 1.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 20
          policy: POLICY_ALWAYS
        taskInfo:
          name: drive
      finish:
        cachingOptions: {}
        componentRef:
          name: comp-finish
        dependentTasks:
        - drive
        - prepare
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            claim:
              taskOutputParameter:
                outputParameterKey: claim
                producerTask: prepare
            pipelinechannel--image:
              componentInputParameter: image
            search:
              taskOutputParameter:
                outputParameterKey: search
                producerTask: prepare
        taskInfo:
          name: finish
      prepare:
        cachingOptions: {}
        componentRef:
          name: comp-prepare
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
  inputDefinitions:
    parameters:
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
        exec-drive:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: AWS_REGION
              secretKey: AWS_REGION
            - envVar: AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: AWS_ENDPOINT_URL_STS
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
        exec-finish:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: AWS_REGION
              secretKey: AWS_REGION
            - envVar: AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: AWS_ENDPOINT_URL_STS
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
        exec-prepare:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: AWS_SESSION_TOKEN
              secretKey: AWS_SESSION_TOKEN
            - envVar: AWS_REGION
              secretKey: AWS_REGION
            - envVar: AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: AWS_ENDPOINT_URL_STS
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
