# SPDX-License-Identifier: GPL-2.0
apiVersion: apps/v1
kind: Deployment
metadata: {name: ibtrs-csi-controller, namespace: ibtrs}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: ibtrs-csi-controller}
  template:
    metadata:
      labels: {app: ibtrs-csi-controller}
    spec:
      serviceAccountName: ibtrs-csi-controller
      priorityClassName: system-cluster-critical
      # No volume can leave a dead node until the controller has.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: ibtrs-csi
          args:
            - controller
            - --endpoint=unix:///csi/csi.sock
            - --tls=/tls
            # Your servers. Their names are part of the volumes' ids, so never change one.
            - --server=left=192.0.2.1:1254
            - --server=right=192.0.2.2:1254
            - --server=third=192.0.2.3:1254
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: tls, mountPath: /tls, readOnly: true}
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v5.3.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=120s, --default-fstype=ext4]
          securityContext: *confined
          volumeMounts: [*socket]
        - name: attacher
          image: registry.k8s.io/sig-storage/csi-attacher:v4.9.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=120s]
          securityContext: *confined
          volumeMounts: [*socket]
        - name: resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v1.14.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=120s, --handle-volume-inuse-error=false]
          securityContext: *confined
          volumeMounts: [*socket]
        - name: snapshotter
          image: registry.k8s.io/sig-storage/csi-snapshotter:v8.3.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=120s]
          securityContext: *confined
          volumeMounts: [*socket]
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tls, secret: {secretName: ibtrs-csi-tls, defaultMode: 0440}}
