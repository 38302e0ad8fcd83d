package revisions

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/review"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// Publisher changes which revision a fleet runs.
type Publisher struct {
	// Env has the spec, and the variables of the host that it is checked for. It must be set to use no network.
	Env    *env.Env
	Client *kube.Client
	Fleet  fleet.Name
	DryRun bool
}

// Push checks the spec that -f names, and makes it the fleet's.
func (p Publisher) Push(ctx context.Context) (*report.FleetPush, error) {
	scratch, err := os.MkdirTemp("", "nodectl-push-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	paths, err := p.localSources(scratch)
	if err != nil {
		return nil, err
	}
	warnings, err := p.validate(ctx)
	if err != nil {
		return nil, fmt.Errorf("nothing was pushed:\n%w", err)
	}
	next, err := pack(ctx, paths)
	if err != nil {
		return nil, fmt.Errorf("nothing was pushed:\n%w", err)
	}
	next.warnings = append(warnings, next.warnings...)
	return p.publish(ctx, func(*store) (*packed, int, error) { return next, 0, nil })
}

// localSources returns the sources as absolute paths.
func (p Publisher) localSources(scratch string) (paths []string, err error) {
	for _, source := range p.Env.Sources {
		switch {
		case strings.Contains(source, "://"):
			return nil, errors.New("-f names the files, folders or bundle to push, and --to the fleet")
		case source == "-":
			source = filepath.Join(scratch, "spec.yaml")
			err = os.WriteFile(source, p.Env.Stdin, 0o600)
		default:
			source, err = filepath.Abs(source)
		}
		if err != nil {
			return nil, err
		}
		paths = append(paths, source)
	}
	return paths, nil
}

// validate lets a spec name files that only the nodes have. Packing it finds the relative paths that are missing.
func (p Publisher) validate(ctx context.Context) ([]string, error) {
	_, warnings, err := loader.New(p.Env).Validate(ctx)
	problems := leavesOf(err)
	if slices.ContainsFunc(problems, func(problem error) bool { return !errors.Is(problem, fs.ErrNotExist) }) {
		return nil, err
	}
	for _, problem := range problems {
		warnings = append(warnings, "each node must have what this machine lacks: "+problem.Error())
	}
	return warnings, nil
}

func leavesOf(err error) (leaves []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			leaves = append(leaves, leavesOf(inner)...)
		}
	} else if err != nil {
		leaves = append(leaves, err)
	}
	return leaves
}

// Rollback returns to an entry of the history or, if to is empty, to the one before the present.
func (p Publisher) Rollback(ctx context.Context, to string) (*report.FleetPush, error) {
	return p.publish(ctx, func(s *store) (*packed, int, error) {
		target := s.history.previous()
		if to != "" {
			if target = s.history.named(to); target == nil {
				return nil, 0, fmt.Errorf("the history has no %.64q: give a number or a revision from `nodectl fleet history`", to)
			}
		} else if target == nil {
			return nil, 0, errors.New("there is no earlier revision to return to: the fleet keeps those that `nodectl fleet push` has stored or replaced")
		}
		if target.Revision == s.history.last().Revision && s.current != nil {
			return &packed{data: s.current.Data}, target.Number, nil
		}
		copied, err := s.get(ctx, fleet.CopyOf(s.main, target.Revision))
		if err != nil {
			return nil, 0, err
		}
		if copied == nil || s.revisionOf(copied) != target.Revision {
			return nil, 0, fmt.Errorf("the Secret %s, which kept revision %.12s, is gone or damaged; push that spec again", fleet.CopyOf(s.main, target.Revision), target.Revision)
		}
		earlier, err := s.whole(ctx, copied)
		return earlier, target.Number, err
	})
}

// chooser returns the spec to publish, and the entry that it returns to, if any.
type chooser func(*store) (next *packed, returnsTo int, err error)

func (p Publisher) publish(ctx context.Context, choose chooser) (result *report.FleetPush, err error) {
	if p.DryRun {
		return p.publishAlone(ctx, choose)
	}
	namespace, name, _ := p.Fleet.Secret()
	lock := kube.Lock{Namespace: namespace, Name: name + "-push", Holder: rand.Text(), Duration: 20 * time.Second, Patience: time.Minute}
	lockErr := p.Client.WithLock(ctx, lock, func(ctx context.Context) { result, err = p.publishAlone(ctx, choose) })
	return result, errors.Join(lockErr, err)
}

func (p Publisher) publishAlone(ctx context.Context, choose chooser) (*report.FleetPush, error) {
	s, err := open(ctx, p.Client, p.Fleet)
	if err != nil {
		return nil, err
	}
	next, returnsTo, err := choose(s)
	if err != nil {
		return nil, err
	}
	e := p.Env
	result := &report.FleetPush{
		Fleet: p.Fleet.String(), Revision: s.revisionOf(&fleet.Secret{Data: next.data}), Result: report.Unchanged,
		Number: s.history.last().Number, ReturnsTo: returnsTo, Changes: []report.Change{}, Warnings: next.warnings,
	}
	if s.standing.Pause != nil {
		result.Warnings = append(result.Warnings, "the fleet is paused: no node starts it until `nodectl fleet unpause`")
	}
	if s.standing.Failed == result.Revision {
		result.Warnings = append(result.Warnings, "this revision has failed, and is held until `nodectl fleet retry`")
	}
	if s.current != nil && s.revisionOf(s.current) == result.Revision {
		if p.DryRun {
			return result, nil
		}
		// This mends a copy or a part that was deleted, and records a Secret that came by kubectl.
		return result, errors.Join(s.keep(ctx, next), s.tidy(ctx))
	}
	result.Number, result.Result = result.Number+1, report.Planned
	if err := p.compare(ctx, s, next, result); err != nil {
		result.Warnings = append(result.Warnings, "cannot show the difference: "+err.Error())
	}
	if p.DryRun {
		return result, nil
	}
	who := entry{Revision: result.Revision, Time: e.Now().UTC().Truncate(time.Second), User: e.Actor.User, Account: p.account(ctx), Message: e.Actor.Message, ReturnsTo: returnsTo}
	if err := s.replace(ctx, next, who); err != nil {
		return nil, err
	}
	result.Result = report.Pushed
	if err := s.tidy(ctx); err != nil {
		result.Warnings = append(result.Warnings, "the next push will complete the history: "+err.Error())
	}
	return result, nil
}

// compare shows what the revision changes for the host that the flags describe, and which keys of the Secret differ.
func (p Publisher) compare(ctx context.Context, s *store, next *packed, result *report.FleetPush) error {
	scratch, err := os.MkdirTemp("", "nodectl-push-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	side := func(name string, spec *packed) (side review.Side, err error) {
		side = review.Side{VarsFiles: p.Env.VarsFiles, LikeThisHost: true}
		if len(spec.data) > 0 {
			side.Source, err = spec.unpack(filepath.Join(scratch, name), s.name.SpecIn(&fleet.Secret{Data: spec.data}).Documents[s.name.String()])
		}
		return side, err
	}
	old := &packed{}
	if s.current != nil {
		if old, err = s.whole(ctx, s.current); err != nil {
			return err
		}
	}
	both := maps.Clone(next.data)
	maps.Copy(both, old.data)
	result.Documents = slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool { return bytes.Equal(old.data[key], next.data[key]) })
	before, beforeErr := side("old", old)
	after, afterErr := side("new", next)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	comparison, _, err := review.CompareSpecs(ctx, p.Env, before, after)
	if err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), scratch+"/", ""))
	}
	result.Changes = comparison.Changes
	return nil
}

// account returns nothing on a cluster that is too old to say who the caller is.
func (p Publisher) account(ctx context.Context) string {
	reviews := kube.Resource{Group: "authentication.k8s.io", Version: "v1", Name: "selfsubjectreviews", Kind: "SelfSubjectReview"}
	answer, err := p.Client.Create(ctx, reviews, kube.NewObject(reviews, "", ""))
	if err != nil {
		return ""
	}
	name, _, _ := unstructured.NestedString(answer.Object, "status", "userInfo", "username")
	return name
}

// History lists a fleet's revisions, newest first.
func History(ctx context.Context, client *kube.Client, name fleet.Name) ([]report.FleetRevision, error) {
	s, err := open(ctx, client, name)
	if err != nil {
		return nil, err
	}
	if len(s.history) == 0 {
		return nil, fmt.Errorf("there is no such Secret as %s; make it with `nodectl fleet push`", name)
	}
	var all []report.FleetRevision
	for _, e := range slices.Backward(s.history) {
		all = append(all, report.FleetRevision{
			Number: e.Number, Revision: e.Revision, Time: e.Time, User: e.User, Account: e.Account, Message: e.Message, ReturnsTo: e.ReturnsTo,
			Current: e.Number == s.history.last().Number && s.current != nil, Proven: slices.Contains(s.standing.Proven, e.Revision),
			Failed: e.Failed || e.Revision == s.standing.Failed,
		})
	}
	return all, nil
}
