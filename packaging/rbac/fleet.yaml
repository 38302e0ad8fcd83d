# The least that a fleet needs, with its spec in the Secret nodectl/spec. Whoever
# can write that Secret is root on the nodes, so keep this namespace to itself.
# Each node signs in as the user nodectl:node:NAME in the group nodectl:nodes.
apiVersion: v1
kind: Namespace
metadata:
  name: nodectl
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodectl:node
  namespace: nodectl
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [spec]
    verbs: [get]
  # The turns and the verdict.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodectl:node
rules:
  # The report. RBAC cannot keep a node to its own Node: fleet-policy.yaml does.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # get only for a `when` with labels, and list only for a maxUnavailable that is a percentage.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodectl:node
  namespace: nodectl
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "nodectl:node"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodectl:node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodectl:node"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:nodes"}
---
# `fleet status` and `fleet retry`, for the group nodectl:operators. It can read the spec, to hash it, and cannot change it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodectl:operator
  namespace: nodectl
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [spec]
    verbs: [get]
  # Only retry deletes.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodectl:operator
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodectl:operator
  namespace: nodectl
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "nodectl:operator"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodectl:operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodectl:operator"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:operators"}
