# What RBAC cannot say. It needs Kubernetes 1.30.
#
# On its own Node, a node may write nodectl's annotations and condition, and cordon it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodectl-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: from-nodectl
      expression: "'nodectl:nodes' in request.userInfo.groups"
  variables:
    - {name: now, expression: dyn(object)}
    - {name: was, expression: dyn(oldObject)}
    - {name: spec, expression: "variables.now.?spec.orValue({})"}
    - {name: oldSpec, expression: "variables.was.?spec.orValue({})"}
    - {name: annotations, expression: "variables.now.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "variables.was.metadata.?annotations.orValue({})"}
  validations:
    - message: a node may write only on its own Node
      expression: request.userInfo.username == 'nodectl:node:' + request.name
    - message: a node may change only the annotations under nodectl/
      expression: >-
        [variables.now.metadata, variables.was.metadata].all(side, side.all(key,
          key in ['annotations', 'managedFields'] || variables.now.metadata[?key] == variables.was.metadata[?key])) &&
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
          key.startsWith('nodectl/') || variables.annotations[?key] == variables.oldAnnotations[?key]))
    - message: a node may change only whether it is cordoned
      expression: >-
        [variables.spec, variables.oldSpec].all(side, side.all(key,
          key == 'unschedulable' || variables.spec[?key] == variables.oldSpec[?key]))
    - message: a node may uncordon only what it has cordoned
      expression: >-
        !variables.oldSpec.?unschedulable.orValue(false) || 'nodectl/cordoned' in variables.oldAnnotations ||
        variables.spec.?unschedulable.orValue(false) && !('nodectl/cordoned' in variables.annotations)
    - message: a node may change only the condition NodectlReconciled
      expression: >-
        [variables.now.status, variables.was.status].all(side, side.all(key,
          key == 'conditions' || variables.now.status[?key] == variables.was.status[?key])) &&
        variables.now.status.?conditions.orValue([]).filter(c, c.type != 'NodectlReconciled') ==
          variables.was.status.?conditions.orValue([]).filter(c, c.type != 'NodectlReconciled')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodectl-nodes
spec:
  policyName: nodectl-nodes
  validationActions: [Deny]
---
# A node may evict only its own pods. An Eviction does not say where its pod runs, so the pods
# of its namespace are the policy's parameters.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodectl-evictions
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
  matchConditions:
    - name: from-nodectl
      expression: "'nodectl:nodes' in request.userInfo.groups"
  validations:
    - message: a node may evict only its own pods
      expression: >-
        params == null || params.metadata.name != request.name ||
        request.userInfo.username == 'nodectl:node:' + params.spec.?nodeName.orValue('')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodectl-evictions
spec:
  policyName: nodectl-evictions
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodectl-events
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: from-nodectl
      expression: "'nodectl:nodes' in request.userInfo.groups"
  validations:
    - message: a node may tell only of its own Node
      expression: object.involvedObject.kind == 'Node' && request.userInfo.username == 'nodectl:node:' + object.involvedObject.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodectl-events
spec:
  policyName: nodectl-events
  validationActions: [Deny]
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
