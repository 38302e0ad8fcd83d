# The least that `fleet join` and `fleet approve` need. The policy needs Kubernetes 1.30.
#
# Asking gives nothing until someone approves. Kubelets may ask already.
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
---
# What CEL can check: an approver decides only on client certificates that a node or
# a bootstrap token asked for. So a thief also needs the credentials of one of those.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodectl-approvers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [certificates.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [certificatesigningrequests/approval]}
  matchConditions:
    - name: from-an-approver
      expression: >-
        'nodectl:approvers' in request.userInfo.groups ||
        request.userInfo.username == 'system:serviceaccount:kube-system:nodectl-approver'
  validations:
    - message: nodectl's approvers may decide only on requests from nodes and bootstrap tokens
      expression: >-
        ['system:node:', 'nodectl:node:', 'system:bootstrap:'].exists(prefix, oldObject.spec.username.startsWith(prefix))
    - message: nodectl's approvers may decide only on requests for a plain client certificate
      expression: >-
        oldObject.spec.signerName == 'kubernetes.io/kube-apiserver-client' &&
        oldObject.spec.usages.all(usage, usage in ['client auth', 'digital signature'])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodectl-approvers
spec:
  policyName: nodectl-approvers
  validationActions: [Deny]
