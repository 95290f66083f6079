# SPDX-License-Identifier: GPL-2.0
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ibtrs-csi-node, namespace: ibtrs}
spec:
  selector:
    matchLabels: {app: ibtrs-csi-node}
  template:
    metadata:
      labels: {app: ibtrs-csi-node}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true # the kernel's paths start in the host's network
      nodeSelector: {kubernetes.io/os: linux}
      # It must stay on a node that is being emptied, to unmount.
      tolerations: [{operator: Exists}]
      containers:
        - name: driver
          image: ibtrs-csi
          args: [node, "--endpoint=unix:///csi/csi.sock", --node-id=$(NODE)]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            privileged: true # Kubernetes lets no other container pass its mounts to the host
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
            - {name: key, mountPath: /etc/ibtrs}
            - {name: run, mountPath: /run/ibtrs}
            - {name: modules, mountPath: /lib/modules, readOnly: true}
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.14.0
          args: [--csi-address=/csi/csi.sock, --kubelet-registration-path=/var/lib/kubelet/plugins/csi.ibtrs/csi.sock]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registration, mountPath: /registration}
      volumes:
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/csi.ibtrs, type: DirectoryOrCreate}}
        - {name: registration, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: key, hostPath: {path: /etc/ibtrs, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/ibtrs, type: DirectoryOrCreate}}
        - {name: modules, hostPath: {path: /lib/modules, type: Directory}}
