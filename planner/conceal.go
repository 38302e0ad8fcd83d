package planner

import (
	"slices"

	"nodectl/tasks"
)

// This file decides what stays secret after the spec has stopped saying so.

// concealedBy lists a task that becomes secret, and the files that it puts a secret part in.
func (in *Input) concealedBy(step *Step, last tasks.State) (names []string) {
	next := step.To
	if step.Action == "" {
		next = step.Observed
	}
	secret, plain := textsOf(next)
	if _, wasPlain := textsOf(last); len(secret) > 0 && len(plain) == 0 && len(wasPlain) > 0 {
		names = append(names, string(step.Task.ID))
	}
	for _, text := range secret {
		if text.Path != "" {
			names = append(names, string(tasks.NewID("path", text.Path)))
		}
	}
	return in.notYetConcealed(names)
}

// concealedByKeeping lists a task that leaves the spec while its secret stays on the node.
func (in *Input) concealedByKeeping(id tasks.ID) []string {
	if secret, _ := textsOf(in.past(id).Last()); len(secret) == 0 {
		return nil
	}
	return in.notYetConcealed([]string{string(id)})
}

func (in *Input) notYetConcealed(names []string) []string {
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(in.Fold.Concealed, name) })
}

func textsOf(s tasks.State) (secret, plain []tasks.Text) {
	if s == nil {
		return nil, nil
	}
	for _, text := range s.View().Texts {
		if text.Secrecy == tasks.Secret {
			secret = append(secret, text)
		} else {
			plain = append(plain, text)
		}
	}
	return secret, plain
}
