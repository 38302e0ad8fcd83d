# The least that a fleet needs, with its spec in the Secret nodectl/spec. Whoever
# can write that Secret is root on the nodes, so keep this namespace to itself.
# Each node signs in as the user nodectl:node:NAME in the group nodectl:nodes.
#
# Apply fleet-policy.yaml with it: RBAC cannot keep a node to its own Node and pods.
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
  # The spec, and the copies and parts that `fleet push` names after their content.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # The turns, the verdict and the ledger.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodectl:node
rules:
  # The report.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # Labels, the fleet's size, and the health of the nodes that went before.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  # The rest is only for rollout.drain. Listing pods shows a node the specs of all.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
# The Events of a Node are in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodectl:node
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodectl:node
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "nodectl:node"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:nodes"}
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
# `fleet status`, `history`, `retry`, `pause` and `unpause`, for the group nodectl:operators.
# It can read the spec, to hash it, and cannot change it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodectl:operator
  namespace: nodectl
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, update, delete]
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
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:publishers"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodectl:operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodectl:operator"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:operators"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:publishers"}
---
# `fleet push` and `fleet rollback`, for the group nodectl:publishers. It is root on the nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodectl:publisher
  namespace: nodectl
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  # The lock that keeps two pushes apart.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodectl:publisher
  namespace: nodectl
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "nodectl:publisher"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:publishers"}
---
# `fleet join`. Asking gives nothing until someone approves. Kubelets may ask already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodectl:join
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodectl:join
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodectl:join"}
subjects:
  # Renewals.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:nodes"}
  # Bootstrap tokens that have this extra group.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:nodectl"}
---
# GUARD AN APPROVER'S CREDENTIALS AS YOU WOULD A CLUSTER ADMIN'S. This signer issues
# a certificate for any user. `fleet approve` checks the subject, but kubectl does
# not, and an admission policy cannot: CEL has no way to parse a certificate request.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodectl:approver
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kube-apiserver-client]
    verbs: [approve]
  # A renewal is approved only while its Node exists.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
# For unattended approval. It is not in the fleet's namespace, where whoever may
# create a Secret could get its token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodectl-approver
  namespace: kube-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodectl:approver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodectl:approver"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "nodectl:approvers"}
  - {kind: ServiceAccount, name: nodectl-approver, namespace: kube-system}
