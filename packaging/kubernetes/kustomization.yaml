# SPDX-License-Identifier: GPL-2.0
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [driver.yaml, permissions.yaml, controller.yaml, node.yaml]
images:
  - name: ibtrs-csi
    newName: localhost/ibtrs-csi # where you have put build/csi/image.tar
    newTag: 0.2.0
