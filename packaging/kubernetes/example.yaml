# SPDX-License-Identifier: GPL-2.0
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: ibtrs-mirrored}
provisioner: csi.ibtrs
allowVolumeExpansion: true
parameters:
  copies: "2"
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ibtrs-example}
spec:
  selector:
    matchLabels: {app: ibtrs-example}
  template:
    metadata:
      labels: {app: ibtrs-example}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: example
          image: busybox:stable
          command: [sh, -c, "date >>/data/starts; sync /data/starts; cat /data/starts; sleep inf"]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: ibtrs-mirrored
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 64Mi}
