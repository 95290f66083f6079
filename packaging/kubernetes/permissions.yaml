# SPDX-License-Identifier: GPL-2.0
# For the controller's sidecars. The driver itself never calls the API, and nothing may read a secret.
apiVersion: v1
kind: ServiceAccount
metadata: {name: ibtrs-csi-controller, namespace: ibtrs}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ibtrs-csi-controller}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattributesclasses]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses, volumesnapshots]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ibtrs-csi-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ibtrs-csi-controller}
subjects: [{kind: ServiceAccount, name: ibtrs-csi-controller, namespace: ibtrs}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ibtrs-csi-leader, namespace: ibtrs}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ibtrs-csi-leader, namespace: ibtrs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ibtrs-csi-leader}
subjects: [{kind: ServiceAccount, name: ibtrs-csi-controller, namespace: ibtrs}]
