# Keeps each member of nodectl:nodes to nodectl's own annotations and condition on
# its own Node. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodectl-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: from-nodectl
      expression: "'nodectl:nodes' in request.userInfo.groups"
  variables:
    - {name: now, expression: dyn(object)}
    - {name: was, expression: dyn(oldObject)}
    - {name: annotations, expression: "variables.now.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "variables.was.metadata.?annotations.orValue({})"}
  validations:
    - message: a node may report only on its own Node
      expression: request.userInfo.username == 'nodectl:node:' + request.name
    - message: a node may change only the annotations under nodectl/
      expression: >-
        [variables.now.metadata, variables.was.metadata].all(side, side.all(key,
          key in ['annotations', 'managedFields'] || variables.now.metadata[?key] == variables.was.metadata[?key])) &&
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
          key.startsWith('nodectl/') || variables.annotations[?key] == variables.oldAnnotations[?key]))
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
