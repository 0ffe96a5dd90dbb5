# One job in two pods. Set the image, the first arguments and the GPUs, then:
#
#   kubectl apply -f launch/kubernetes.yaml
#
# For more pods, raise completions, parallelism and --processes together. When a pod is
# lost the others exit, all are replaced, and the run resumes.
apiVersion: v1
kind: Service
metadata:
  name: jaxkg
spec:
  clusterIP: None # Gives pod 0 the name jaxkg-0.jaxkg.
  publishNotReadyAddresses: true
  selector:
    job-name: jaxkg
---
apiVersion: batch/v1
kind: Job
metadata:
  name: jaxkg
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 40
  podFailurePolicy:
    rules:
      - action: Ignore # A preemption is not counted as a failure.
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob # Status 2 is a mistake that a restart cannot mend.
        onExitCodes:
          operator: In
          values: [2]
  template:
    spec:
      subdomain: jaxkg
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # To save a checkpoint.
      containers:
        - name: jaxkg
          image: jaxkg:0.2.0
          args:
            - train
            - gs://bucket/facts
            - --out=gs://bucket/runs/facts
            - --coordinator=jaxkg-0.jaxkg:8476
            - --processes=2
            - --process_id=$(INDEX)
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            limits:
              nvidia.com/gpu: 1
