package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition has the fields that the conditions of all kinds share.
type Condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
	Changed time.Time              `json:"lastTransitionTime"`
}

// Conditions are those of an object's status.
type Conditions []Condition

// Find returns the zero value if there is no condition of that type.
func (all Conditions) Find(kind string) Condition {
	for _, c := range all {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

// IsTrue is false of a condition that is missing or unknown.
func (all Conditions) IsTrue(kind string) bool { return all.Find(kind).Status == metav1.ConditionTrue }
