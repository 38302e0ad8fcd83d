# What nodectl itself needs in order to manage addons, for the group nodectl:addons.
# Add get, create, patch and delete for each kind in your manifests, and list for
# each kind in a channel's prune spec. Drop the rules for features you do not use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodectl:addons
rules:
  # The version annotations. Add any other namespace that a channel entry names.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get, patch]
  # needsRollingUpdate; retire.afterNodes only lists.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodectl:addons
  namespace: kube-system
rules:
  # The lock. RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodectl-addons]
    verbs: [get, update]
  # The inventories, nodectl-addon-NAME.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch, delete]
  # needsPKI.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [cert-manager.io]
    resources: [issuers]
    verbs: [get, create]
  # keepWhileUsed, and so kubeProxy: in each namespace where it keeps Secrets or ConfigMaps.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodectl:addons
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodectl:addons"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:addons"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodectl:addons
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "nodectl:addons"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:addons"}
