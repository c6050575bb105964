# One sweep on a Ray cluster of its own, which grows to 8 GPUs. See docs/cluster.md.
# It needs KubeRay 1.6 or later, and in its namespace:
#   the Secret drg-db, whose key `url` is the PostgreSQL URL;
#   the PersistentVolumeClaim drg-study (ReadWriteMany), which holds grid.yaml and the data.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: drgctl-sweep
spec:
  # No worker exists yet when the sweep shares out cores, so it is told how many one has.
  entrypoint: >-
    drgctl sweep --grid /study/grid.yaml --address auto --gpus 8 --cpus-per-trial 4
    --storage /study/drg-runs
  # Or, for all that has been submitted to the store:
  # entrypoint: >-
  #   drgctl serve --until-empty --address auto --gpus 8 --cpus-per-trial 4
  #   --storage /study/drg-runs
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # a new attempt does only what the store lacks
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token} # KubeRay makes the token and keeps it in a Secret
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: &image drgctl:0.1.0 # deploy/Dockerfile, pushed to your registry
              env:
                - name: DRG_DB
                  valueFrom:
                    secretKeyRef: {name: drg-db, key: url}
              resources: # the driver, scoring and METEOR's 2 GB
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              securityContext: &confined
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: &mounts
                - {name: study, mountPath: /study}
          volumes: &volumes
            - name: study
              persistentVolumeClaim: {claimName: drg-study}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: worker
                image: *image
                resources:
                  requests: {cpu: "4", memory: 16Gi}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                securityContext: *confined
                volumeMounts: *mounts
            volumes: *volumes
