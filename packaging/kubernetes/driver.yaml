# SPDX-License-Identifier: GPL-2.0
apiVersion: v1
kind: Namespace
metadata:
  name: ibtrs
  labels:
    pod-security.kubernetes.io/enforce: privileged # the nodes' pods mount disks
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.ibtrs
spec:
  attachRequired: true
  fsGroupPolicy: File
